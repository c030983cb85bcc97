# %% [markdown]
# # Your own tables
#
# `gat train` goes from CSV files to a trained model and a score, with no code. You need a table with a row for each
# edge, and a table with a row for each node.
#
# ## Two tables
#
# To have something to learn from, paste this into a terminal. It makes up a firm of 300 people, who write mostly to
# their own team. Every tenth person's team is left empty, for the model to fill in.

# %%
python - <<'END'
import random
import networkx as nx

random.seed(0)
with open("people.csv", "w") as people:
    print("id,years,office,team", file=people)
    for person in range(300):
        team = ["design", "sales", "support"][person // 100]
        office = random.choice(["Lyon", "Oslo", "Oslo" if team == "sales" else "Porto"])
        print(f"p{person},{random.randint(0, 30)},{office},{team if person % 10 else ''}", file=people)
with open("emails.csv", "w") as emails:
    print("source,target", file=emails)
    for source, target in nx.planted_partition_graph(3, 100, 0.07, 0.015, seed=0).edges:
        print(f"p{source},p{target}", file=emails)
END
head -n 4 people.csv emails.csv

# %% [markdown]
# Ids may be any text. Excel and Parquet files work too, and [Tables](../tables.md) has the rules for reading them.
#
# ## Train
#
# Name the column to predict. The other columns become features. `--structure` also lets the model learn where each
# person sits in this graph, which helps when the features say little.

# %%
gat train --edges emails.csv --nodes people.csv --label team --structure --out teams

# %% [markdown]
# First check that it read your tables as you meant them. Then compare the model's score with the baselines under it.
# All are measured on rows that training never saw. If the "trees without the graph" are as good as the model, the graph
# does not help with this label. The last lines say what was saved, and whether its lead is more than noise. The test
# set here is small, so add `--folds 5` before you trust a small gap. `teams/report.html` has all this on one page.
#
# ## Predict
#
# The people without a team are already in `teams/private/predictions.csv`. `gat predict` gives a row for everyone, and also
# takes tables that have changed since the training.

# %%
gat predict teams --edges emails.csv --nodes people.csv --out everyone.csv
head -n 4 everyone.csv

# %% [markdown]
# ## Explain
#
# `gat explain` lists what each column and each node added to a prediction, and then the neighbours that the network
# attends to. It draws both.

# %%
gat explain teams --edges emails.csv --nodes people.csv --node p10 --top 3 --reasons why.png --plot colleagues.png

# %% [markdown]
# ![What p10's prediction rests on](why.png)
#
# ![The colleagues that p10 hears from](colleagues.png)
#
# [Your own graph](../own-graph.md) covers several types of node and searching for better settings, and
# [the next tutorial](service.md) does the same from Python.
