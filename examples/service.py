# %% [markdown]
# # From DataFrames to a service
#
# `gat.Predictor` does in Python all that `gat train` does. This page learns from two pandas tables, checks the score,
# saves the model, and answers requests with it on your own machine.
#
# ## Two tables
#
# Here are 900 made-up accounts and the payments between them. Accounts in a fraud ring pay one another often, and are
# a little younger than the rest. Each household has three accounts, and every tenth account has not been checked yet.

# %%
import http.client
import http.server
import json
import threading

import gat
import numpy as np
import pandas as pd

random = np.random.default_rng(0)
in_ring = np.repeat(random.random(300) < 0.15, 3)
accounts = pd.DataFrame(
    {
        "id": np.arange(900),
        "household": np.arange(900) // 3,
        "months_open": random.gamma(4, np.where(in_ring, 5, 9)).round(),
        "channel": pd.Categorical(random.choice(["app", "branch", "web"], 900)),
        "status": np.where(np.arange(900) % 10 == 0, None, np.where(in_ring, "fraud", "legit")),
    }
)
ends = np.vstack([random.integers(900, size=(2500, 2)), random.choice(np.flatnonzero(in_ring), (300, 2))])
payments = pd.DataFrame(ends, columns=["source", "target"])
print(accounts.head(3))

# %% [markdown]
# ## Train
#
# The keywords are the flags of `gat train`. A household's accounts share their status, so a model that had seen two of
# them would be flattered by the third. `group` keeps them in one part of the split.

# %%
predictor = gat.Predictor(label="status", group="household", epochs=150).fit(edges=payments, nodes=accounts)
print(predictor)

# %% [markdown]
# In a notebook, the predictor shows the same table. Everything in it is also data. Read the `notes` first, to check
# that your columns were taken as you meant them. With so few test rows, add `folds=5` before you trust a small gap.

# %%
print(*predictor.notes, sep="\n")
print(predictor.held_out.query("split == 'test'").nlargest(3, "probability_fraud").iloc[:, :5])

# %% [markdown]
# ## Save, and load the graph once
#
# The folder is the one that `gat train` writes. Your own rows lie in its `private/` subfolder, and a model of nodes
# predicts without that. `on` reads the tables once. After that, a few accounts are computed from their surroundings
# alone, and get what the whole graph would give them.

# %%
predictor.save("fraud-model", overwrite=True)
graph = gat.Predictor.load("fraud-model").on(edges=payments, nodes=accounts)
print(graph.predict(ids=[0, 10, 20]))

# %% [markdown]
# ## A service
#
# This server listens on the loopback address, so only programs on this machine can reach it. A request may bring new
# accounts and payments, and names the accounts to score. Bad input raises a `ValueError` and leaves the graph as it
# was, so the server passes its message on. For other people's use, put the same three calls behind a web framework
# that checks who is asking.


# %%
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if new := {name: pd.DataFrame(request[name]) for name in ("nodes", "edges") if name in request}:
                graph.add(**new)
            status, answer = 200, graph.predict(ids=request.get("ids", [])).round(2).to_json(orient="records")
        except ValueError as error:
            status, answer = 400, json.dumps({"error": str(error)})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *message):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)  # port 0 takes any free one
threading.Thread(target=server.serve_forever, daemon=True).start()


def ask(**request):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("POST", "/", json.dumps(request))
    return connection.getresponse().read().decode()


print(ask(ids=[10]))
print(ask(ids=["nobody"]))

# %% [markdown]
# A new account opens, and pays five members of a ring.

# %%
new_account = {"id": 900, "months_open": 12, "channel": "app"}
new_payments = [{"source": 900, "target": int(member)} for member in np.flatnonzero(in_ring)[:15:3]]
print(ask(nodes=[new_account], edges=new_payments, ids=[900]))
server.shutdown()

# %% [markdown]
# ## Look at one prediction

# %%
explanation = graph.explain(node=900, top=3)
print(explanation)
explanation.figure().savefig("ring.png")

# %% [markdown]
# ![The accounts that the new one attends to](ring.png)
#
# [Tables in Python](../predictor.md) covers the other jobs, and all that a loaded graph can do.
