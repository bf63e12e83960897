"""The FactorShrinkage prior: Sigma ~ IW(df, c T), with T = L^-1 V^1/2 (I + B B') V^1/2 L^-T.

L = I - W, where W holds the *links*: the weights of a sparse acyclic graph. B holds the loadings, V the
unique variances, and c = df - max(0, d - n). `step` has the members for the chain kernel, and `wide` runs the
same sweep without ever forming Sigma.
"""
