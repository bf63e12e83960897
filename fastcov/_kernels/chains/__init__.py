"""Markov chains, eight at a time in the lanes of a vector, and their diagnostics.

`driver` runs any *step*: a module with these members.

- `Parameters` names the arrays that Python passes, each with a row for each data set.
- `new_model(arena, parameters, item, chains)` gives one data set's parameters and scratch, by name.
- `move(state, chains, model, leapfrog_steps, is_stale)` updates the position, given the scatters.
- `draw(state, chains, model)` fills `chains.factor` and `chains.inverse_factor`.
- `inverse_wishart_part(chains, model)` gives the df, and in `chains.prior_scale` the scale, of an
  inverse-Wishart kernel that varies with the covariances as the prior does while the variances are held.
- `adopt(state, chains, model)` takes `chains.factor`, moved under that kernel, as the state.
- `log_prior_of_size(chains, model, log_size, is_new)` is the log prior density, up to a constant, of the log
  of a factor on the latest draw and on whatever scales with it. `is_new` at the first call after that draw.
- `resize(chains, model, log_size)` applies such a factor to the position. Only `student` needs these two.
"""
