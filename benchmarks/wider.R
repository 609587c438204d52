# mirt with its usual settings and standard errors. Rscript wider.R WIDE.csv TYPE [FIRST]
# With FIRST, so many columns measure one trait, and the rest another.
suppressMessages(library(mirt))
arguments <- commandArgs(TRUE)
answers <- read.csv(arguments[1])
first <- as.integer(arguments[3])
model <- if (is.na(first)) 1 else sprintf("A = 1-%d\nB = %d-%d\nCOV = A*B", first, first + 1, ncol(answers))
seconds <- system.time(
  fit <- mirt(answers, model, itemtype = arguments[2], SE = TRUE, verbose = FALSE)
)[["elapsed"]]
cat(sprintf('{"seconds": %.2f, "log_likelihood": %.3f}\n', seconds, extract.mirt(fit, "logLik")))
