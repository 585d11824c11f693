"""Reads films and masks in other layouts: public data sets, and labelling tools' exports.

An importer is a function from a request to a listing, with an item for each film; `items` defines
all three. One writer, in `jcxr.workflows.datasets.importing`, makes a data set of any listing.
"""
