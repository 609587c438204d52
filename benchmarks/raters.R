# Maxima of the rater models that TAM and sirt share with this package.
ratings <- read.csv(commandArgs(TRUE)[1])
scores <- ratings[c("coherence", "consistency", "fluency", "relevance")] - 1
person <- as.integer(factor(ratings$summary))
nodes <- seq(-6, 6, length.out = 121)
quiet <- function(fit) { capture.output(found <- fit); found }

tam <- quiet(TAM::tam.mml.mfr(
  scores, facets = ratings["rater"], pid = person,
  formulaA = ~ item + item:step + rater + rater:step,
  control = list(nodes = nodes, conv = 1e-6, convD = 1e-6, maxiter = 5000)
))
kept <- !ratings$rater %in% c("llama7b", "gpt35_mcq") & !is.na(scores$coherence)
# With each rater as an item, sirt's thresholds and slopes are free by rater, as ours are.
wide <- tapply(scores$coherence[kept], list(person[kept], ratings$rater[kept]), identity)
one <- quiet(sirt::rm.facets(
  as.data.frame(wide), pid = seq_len(nrow(wide)), rater = rep(1, nrow(wide)), est.b.rater = FALSE,
  est.a.item = TRUE, theta.k = nodes, maxiter = 5000, maxdevchange = 1e-6, globconv = 1e-6
))
slopes <- quiet(sirt::rm.facets(scores, pid = person, rater = ratings$rater, est.a.rater = TRUE))
cat(sprintf(
  '{"TAM, steps by rater": %f, "sirt, slopes and steps": %f, "sirt slopes": "%s"}\n',
  -tam$deviance / 2, -one$deviance / 2,
  paste(slopes$rater$rater, round(as.numeric(slopes$a.rater), 2), collapse = ", ")
))
