"""Disease-gene ranking on a network of tissue-specific gene networks."""
