# glmmTMB on a long table of binary responses, with effects for persons and for their tasks.
long <- read.csv(commandArgs(TRUE)[1])
fit <- glmmTMB::glmmTMB(score ~ item + factor(task) + (1 | id) + (1 | id:task), long, binomial)
sds <- sqrt(unlist(glmmTMB::VarCorr(fit)$cond))
cat(sprintf("%.2f, SDs [%.3f, %.3f]\n", logLik(fit), sds[1], sds[2]))
