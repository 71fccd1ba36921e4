"""The format of a saved model, and opening one again. `storage.export` decides what goes into it."""
