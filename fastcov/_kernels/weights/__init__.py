"""Log-sum-exp, importance weights and the evidence."""
