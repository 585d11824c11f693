"""Other layouts of films and masks. Each lists `Item`s, which one writer makes a data set of."""
