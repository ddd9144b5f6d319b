"""The `shared` pose: a logistic regression on the landmark network's points."""
