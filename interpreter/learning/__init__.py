"""DOORMAX_D: version spaces, predictors, learned models and the R-max agent."""
