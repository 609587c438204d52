# brms on a long table of graded answers, with a trait for each person and wave.
# Rscript with_brms.R LONG.csv DRAWS. Its SD at the first wave is 1, and compiling is not timed.
suppressMessages(library(brms))
arguments <- commandArgs(TRUE)
long <- transform(read.csv(arguments[1]), time = factor(time), score = score + 1)
draws <- as.integer(arguments[2])
fit <- brm(
  bf(score | thres(gr = item) ~ time + (0 + time | person), disc ~ 0 + item), long, cumulative(),
  prior = prior(constant(1), sd, coef = time1, group = person) + prior(normal(0.5, 1), b, dpar = disc),
  chains = 2, cores = 2, warmup = 500, iter = 500 + draws, init = 0.5, seed = 1, refresh = 0
)
ess <- posterior::summarise_draws(as_draws(fit, "^(b|sd)_", regex = TRUE), "ess_bulk")$ess_bulk
seconds <- max(rowSums(rstan::get_elapsed_time(fit$fit)))
cat(sprintf('{"seconds": %.1f, "ess": %.0f}\n', seconds, min(ess, na.rm = TRUE)))
