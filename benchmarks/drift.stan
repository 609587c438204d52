// GMFML(rater_steps = "free") for one item over evenly spaced rating times, with its default priors.
data {
  int N, P, R, T, K;
  array[N] int person, rater, time, score;
}
parameters {
  vector[K - 1] threshold_raw;
  real<lower=0> sigma, severity_spread, step_spread, shared_sd;
  vector<lower=0>[R] drift_sd;
  vector<lower=0.05 / 3>[R] divisor;
  vector[P] z;
  vector[R] severity_raw;
  matrix[R, K - 1] step_raw;
  matrix[R, T - 1] move;
  row_vector[T - 1] shared_move;
}
transformed parameters {
  vector[K - 1] threshold = sqrt(2) * threshold_raw;
  matrix[R, T] severity;
  matrix[R, K - 1] rater_step = step_spread * step_raw;
  {
    vector[R] own = sqrt(square(severity_spread) + square(0.05 ./ divisor)) .* severity_raw;
    for (r in 1:R) {
      row_vector[T] walk = append_col(0, cumulative_sum(drift_sd[r] * move[r] + shared_sd * shared_move))
        / sqrt(T - 1);
      severity[r] = own[r] - mean(own) + walk - mean(walk);
      rater_step[r] -= mean(rater_step[r]);
    }
    for (k in 1:(K - 1)) rater_step[, k] -= mean(rater_step[, k]);
  }
}
model {
  vector[K] points = linspaced_vector(K, 0, K - 1);
  array[R] vector[K] eta;
  for (r in 1:R) eta[r] = append_row(0, cumulative_sum(threshold + rater_step[r]'));
  threshold_raw ~ normal(0, 3);
  sigma ~ lognormal(0, 1);
  severity_spread ~ std_normal();
  step_spread ~ std_normal();
  drift_sd ~ lognormal(-1.5, 1);
  shared_sd ~ lognormal(-1.5, 1);
  divisor ~ std_normal();
  z ~ std_normal();
  severity_raw ~ std_normal();
  to_vector(step_raw) ~ std_normal();
  to_vector(move) ~ std_normal();
  shared_move ~ std_normal();
  for (n in 1:N)
    score[n] ~ categorical_logit(
      points * (sigma * z[person[n]] - severity[rater[n], time[n]]) - eta[rater[n]]
    );
}
generated quantities {
  // On the scale that is reported, where the steps sum to zero.
  real growth = -mean(threshold);
  vector[K - 1] item_step = threshold + growth;
}
