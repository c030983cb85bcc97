# %% [markdown]
# # Molecules
#
# A molecule is a small graph of atoms and bonds. You will train a model that gives one number for a whole molecule: its
# activity in a laboratory assay. This needs RDKit, so first run `pip install ".[molecules]"`.
#
# ## From SMILES to graphs
#
# RDKit comes with about a thousand compounds and their measured activities, from the assay CHEMBL2321810 of the ChEMBL
# database. Each is written as a SMILES string. `load_smiles` makes a graph of each, with features for its atoms and
# bonds.

# %%
from pathlib import Path

import gat
import keras
import numpy as np
from matplotlib.figure import Figure
from rdkit import RDConfig

keras.utils.set_random_seed(0)

folder = Path(RDConfig.RDContribDir) / "FreeWilson" / "data"
smiles, names = np.loadtxt(folder / "CHEMBL2321810.smi", dtype=str, comments=None, unpack=True)
measured = dict(np.loadtxt(folder / "CHEMBL2321810_act.csv", dtype=str, delimiter=",", skiprows=1))
activities = np.array([float(measured[name]) for name in names])

centre = np.median(activities)  # a network starts near 0, so it learns centred labels faster
molecules = gat.datasets.load_smiles(smiles, labels=activities[:, None] - centre)
print(len(molecules), "molecules. The first has", molecules[0].graph.num_nodes, "atoms.")

# %% [markdown]
# ## Split by scaffold
#
# A random split would test the model on close relatives of its training molecules. A scaffold split keeps molecules
# with the same rings together, so the test is on new chemistry.

# %%
parts = gat.datasets.scaffold_split(molecules)
print({name: len(part) for name, part in parts.items()})

# %% [markdown]
# ## Train
#
# `head="graph"` pools the atoms, so that the model gives a row for each molecule. `fit` takes the list of graphs as it
# is.

# %%
model = gat.models.GAT(output_dim=1, units=64, head="graph", dropout_rate=0.1)
model.compile(keras.optimizers.Adam(0.002), "mse")

stopping = keras.callbacks.EarlyStopping(patience=15, restore_best_weights=True)
model.fit(parts["train"], validation_data=parts["validation"], epochs=60, callbacks=[stopping], verbose=0)

predicted = model.predict(parts["test"], verbose=0) + centre
true = np.array([each.graph_labels for each in parts["test"]]) + centre
print(f"The model's root mean squared error: {np.sqrt(np.mean((predicted - true) ** 2)):.2f}")
print(f"That of always guessing the median: {np.sqrt(np.mean((centre - true) ** 2)):.2f}")

figure = Figure(figsize=(4.5, 4), layout="constrained")
axes = figure.subplots()
axes.scatter(true, predicted, s=16)
axes.axline((centre, centre), slope=1, color="0.6")
axes.set(xlabel="measured activity", ylabel="predicted activity")
figure.savefig("activities.png")

# %% [markdown]
# ![Predicted against measured activity, for the test molecules](activities.png)
#
# ## Look at one molecule
#
# The picture shows which bonds the atoms attend to. That is how the network mixes neighbours. It does not say what
# causes the activity.

# %%
molecule = parts["test"][predicted.argmax()]
first_layer = gat.plots.trace(model, molecule).attention[0]
gat.plots.whole_graph(molecule, first_layer, title="The highest predicted activity").savefig("compound.png")

# %% [markdown]
# ![The first layer's attention on one compound](compound.png)
#
# If your molecules are in a table, one command does all this, and compares the model with a forest:
# `gat train --molecules measured.csv --label activity --split scaffold`. See [Molecules](../molecules.md).
