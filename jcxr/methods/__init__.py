"""Methods that are no single network: unsupervised lungs, shapes, ensembles, bone suppression."""
