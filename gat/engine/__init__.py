"""What stands behind `GraphModel.fit`: the batches that it is fed, its loss and metrics, and the loop. Private."""
