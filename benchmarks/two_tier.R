# mirt's bfactor on a test and retest, with a lasting effect for each person and item.
# Rscript two_tier.R WIDE.csv POINTS: the columns are the items at the first, then the second time.
suppressMessages(library(mirt))
arguments <- commandArgs(TRUE)
answers <- read.csv(arguments[1])
n <- ncol(answers) / 2
i <- seq_len(n)
equal <- c(
  sprintf("(%d, %d, a1, a2)", i, i + n), sprintf("(%d, %d, a%d)", i, i + n, i + 2),
  sprintf("(%d, %d, d)", i, i + n)
)
model <- sprintf(
  "T1 = 1-%d\nT2 = %d-%d\nCOV = T2*T2, T1*T2\nMEAN = T2\nCONSTRAIN = %s",
  n, n + 1, 2 * n, paste(equal, collapse = ", ")
)
seconds <- system.time(fit <- bfactor(
  answers, c(i, i), model, quadpts = as.integer(arguments[2]), TOL = 1e-4, verbose = FALSE,
  technical = list(NCYCLES = 2000)
))[["elapsed"]]
cat(sprintf(
  '{"seconds": %.1f, "log_likelihood": %.3f, "n_parameters": %d, "iterations": %d, "correlation": %.4f}\n',
  seconds, extract.mirt(fit, "logLik"), extract.mirt(fit, "nest"), extract.mirt(fit, "iterations"),
  cov2cor(coef(fit, simplify = TRUE)$cov)[1, 2]
))
