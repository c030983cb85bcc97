# %% [markdown]
# # What happens next
#
# Most edges are dated events, such as payments, messages or clicks, and the same two nodes meet again and again. You
# will learn whom each customer pays next, and then which payments are fraud.
#
# ## A table of events
#
# These payments are made up. Each customer has three usual shops, and now and then tries one that is in fashion. Each
# month, a few shops are taken over by fraudsters.

# %%
import gat
import numpy as np
import pandas as pd

random, count = np.random.default_rng(0), 4000
day, customer = np.sort(random.uniform(0, 360, count)), random.integers(100, size=count)
usual = random.integers(60, size=(100, 3))[customer, random.integers(3, size=count)]
shop = np.where(random.random(count) < 0.7, usual, (day // 20 * 7 + random.integers(3, size=count)) % 60).astype(int)
is_taken_over = random.random((12, 60)) < 0.15

payments = pd.DataFrame({"customer": customer, "shop": shop})
payments["date"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D").round("min")
fraud = random.random(count) < np.where(is_taken_over[day.astype(int) // 30, shop], 0.8, 0.02)
print(payments.head(3))

# %% [markdown]
# ## Learn the next target
#
# `bipartite=True` says that customer 7 and shop 7 are different nodes. The first 70% of the events train the model, and
# the last 15% test it. Each of those is ranked among all the shops, from the events that came before it. The mean
# reciprocal rank (MRR) is 1 if the true shop always comes first.

# %%
predictor = gat.Predictor(events=True, time="date", bipartite=True, epochs=4, progress=False).fit(payments)
rows = {"the model": predictor.scores, "without attention": predictor.scores_without_attention, **predictor.baselines}
print(pd.DataFrame(rows).T[["mrr", "repeated_mrr", "new_mrr"]].round(2))

# %% [markdown]
# Recency guesses the customer's own latest shops, so it can never place a new one first. The model also learns what is
# in fashion.
#
# ## Ask who is next
#
# By default a prediction follows the last event in the table. With `at`, it sees only the events before that time.

# %%
graph = predictor.on(payments)
print(graph.predict(top=3, ids=[7])[["source", "target", "score"]])
print(graph.predict(top=3, ids=[7], at="2025-06-01")[["source", "target", "score"]])

best = graph.predict(top=1, ids=[7])["target"][0]
graph.explain(pair=(7, best)).reasons_figure().savefig("next.png")

# %% [markdown]
# ![What the score of customer 7's likeliest shop is owed to](next.png)
#
# `graph.add(edges=…)` takes new events as they come, with no further training.
#
# ## Labels that come late
#
# A shop's recent frauds say much about its next payment, but only once someone has reported them. `label_delay` says
# how long that takes. The test is a replay, in which each payment sees just the labels that were known by then.

# %%
for delay in ("1h", "14d"):
    model = gat.Predictor(edge_label="fraud", label_delay=delay, bipartite=True, epochs=4, progress=False)
    model.fit(payments.assign(fraud=fraud))
    print(f"Labels after {delay}: ROC-AUC {model.scores['roc_auc']:.2f}")
print(pd.DataFrame(model.stretches).T[["roc_auc"]].round(2))

# %% [markdown]
# The last lines score each stretch of the test period, where you would see a model go stale.
#
# On the command line, `gat train --edges payments.csv --events --time date --bipartite` and `gat predict --top 3` do
# the same. [Events in time](../events.md) says what a prediction sees, and how it is scored.
