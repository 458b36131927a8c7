"""Every rule that makes limits differ from Wald's."""

# Two subjects in different folds meet twice, as each helps to fit the other's model. Errors see
# each meeting alone, and the covariance of the two is at most the variance of one.
FOLD_VARIANCE = 2.0
