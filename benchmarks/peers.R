# Recompute scores, rater fit and LOO with mirt, TAM and loo, from the files that peers.py wrote.
setwd(commandArgs(trailingOnly = TRUE)[1])
suppressMessages({ library(mirt); library(TAM); library(loo) })

items <- read.csv("items.csv")
model <- mirt(items, 1, itemtype = "gpcm", quadpts = 201, TOL = 1e-7, verbose = FALSE,
              technical = list(NCYCLES = 20000))
eap <- fscores(model, method = "EAP", quadpts = 201, full.scores.SE = TRUE)
wle <- fscores(model, method = "WLE", full.scores.SE = TRUE)
write.csv(data.frame(eap = eap[, 1], eap_se = eap[, 2], wle = wle[, 1], wle_se = wle[, 2]), "mirt.csv")

ratings <- read.csv("ratings.csv")
facets <- tam.mml.mfr(ratings[, -(1:2)], facets = ratings["rater"], pid = ratings$idstud,
                      formulaA = ~ item + item:step + rater, verbose = FALSE,
                      control = list(nodes = seq(-10, 10, length.out = 81), conv = 1e-6, convD = 1e-6))
rater <- sub(".*-rater", "", colnames(facets$resp))
fit <- msq.itemfit(facets, fitindices = as.integer(factor(rater)))$itemfit
write.csv(data.frame(infit = fit$Infit, outfit = fit$Outfit), "tam.csv")

matrix <- as.matrix(read.csv("log_likelihood.csv", header = FALSE))
found <- loo(matrix, r_eff = as.numeric(readLines("r_eff.txt")))
write.csv(data.frame(elpd = found$pointwise[, "elpd_loo"], k = found$diagnostics$pareto_k,
                     waic = suppressWarnings(waic(matrix))$pointwise[, "elpd_waic"]), "loo.csv")
