# Writes maxstat.json. Run from this folder: Rscript maxstat.R
suppressPackageStartupMessages({
  library(survival)
  library(maxstat)
})
gbsg <- read.csv("../../../src/survroc/_data/datasets/gbsg.csv")
y <- Surv(gbsg$rfstime, gbsg$status)

searched <- function(x) {
  by <- function(method) maxstat.test(y ~ x, data.frame(x), smethod = "LogRank", pmethod = method)
  found <- by("Lau94")
  list(
    cut = unname(found$estimate), maxstat = unname(found$statistic^2),
    survdiff = survdiff(y ~ I(x > found$estimate))$chisq,
    lau92 = by("Lau92")$p.value, lau94 = found$p.value, shares = ecdf(x)(found$cuts)
  )
}
frozen <- lapply(gbsg[c("age", "size", "er", "pgr")], searched)
writeLines(jsonlite::toJSON(frozen, digits = 10, auto_unbox = TRUE, pretty = TRUE), "maxstat.json")
