"""From a formula's terms to the rows of a model matrix, learnt once and replayed for prediction."""
