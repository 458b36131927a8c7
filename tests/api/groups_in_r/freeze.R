# Writes frozen.json. Run from this folder: Rscript freeze.R
suppressPackageStartupMessages({
  library(survival)
  library(cmprsk)
})
shipped <- function(name) read.csv(paste0("../../../src/survroc/_data/datasets/", name, ".csv"))

gbsg <- transform(shipped("gbsg"), time = rfstime, weight = 0.5 + age %% 4 / 2, family = pid %% 90)
gbsg$group <- cut(gbsg$nodes, c(-Inf, 3, 9, Inf))
mgus2 <- shipped("mgus2")
mgus2 <- transform(mgus2[!is.na(mgus2$mspike), ],
  time = ifelse(pstat == 1, ptime, futime), status = ifelse(pstat == 1, 1, 2 * death)
)
mgus2$group <- cut(mgus2$mspike, c(-Inf, 1, 1.5, Inf))
myeloma <- shipped("myeloma")
myeloma$group <- cut(myeloma$year, c(-Inf, 75, 85, Inf))

by_group <- function(values) matrix(values, nrow = 3, byrow = TRUE)
risks <- function(fit, times) {
  at <- summary(fit, times)
  list(risk = by_group(1 - at$surv), se = by_group(at$std.err), at_risk = by_group(at$n.risk))
}
ratios <- function(fit) {
  at <- summary(fit)
  list(ratios = unname(at$conf.int[, c(1, 3, 4)]), p = unname(at$coefficients[, "Pr(>|z|)"]))
}
counts <- function(fit) {
  count <- if (is.matrix(fit$count)) colSums(fit$count) else fit$count
  unname(count[c("concordant", "discordant", "tied.x")])
}

y <- Surv(gbsg$time, gbsg$status)
late <- Surv(myeloma$entry, myeloma$futime, myeloma$death)
late_years <- c(365, 1826)
incidence <- summary(survfit(Surv(time, factor(status)) ~ group, mgus2), c(60, 240))

frozen <- list(
  plain = c(
    risks(survfit(y ~ group, gbsg), c(730, 1826)), ratios(coxph(y ~ group, gbsg)),
    statistic = survdiff(y ~ group, gbsg)$chisq
  ),
  within = c(
    risks(survfit(y ~ group, gbsg), c(730, 1826)), ratios(coxph(y ~ group + strata(grade), gbsg)),
    statistic = survdiff(y ~ group + strata(grade), gbsg)$chisq
  ),
  weights = c(
    risks(survfit(y ~ group, gbsg, weights = weight), c(730, 1826))["risk"],
    ratios(coxph(y ~ group, gbsg, weights = weight, robust = TRUE)),
    statistic = coxph(y ~ group, gbsg, weights = weight, ties = "breslow", robust = TRUE)$rscore[1]
  ),
  cluster = c(
    ratios(coxph(y ~ group, gbsg, cluster = family)),
    statistic = coxph(y ~ group, gbsg, cluster = family, ties = "breslow")$rscore[1]
  ),
  competing = c(
    list(risk = by_group(incidence$pstate[, 2]), se = by_group(incidence$std.err[, 2])),
    ratios(coxph(Surv(time, status == 1) ~ group, mgus2)),
    statistic = with(mgus2, cuminc(time, status, group))$Tests[1, "stat"]
  ),
  competing_within = list(statistic = with(mgus2, cuminc(time, status, group, sex))$Tests[1, "stat"]),
  entry = c(
    risks(survfit(late ~ group, myeloma), late_years)["risk"],
    ratios(coxph(late ~ group, myeloma))
  ),
  entry_within = ratios(coxph(late ~ group + strata(id %% 3), myeloma)),
  pairs = list(
    plain = counts(concordance(y ~ nodes, gbsg, reverse = TRUE)),
    within = counts(concordance(y ~ nodes + strata(grade), gbsg, reverse = TRUE)),
    tau = counts(concordance(y ~ nodes, gbsg, reverse = TRUE, ymax = 1000)),
    entry = counts(concordance(late ~ year, myeloma, reverse = TRUE))
  )
)
writeLines(jsonlite::toJSON(frozen, digits = NA, auto_unbox = TRUE, pretty = TRUE), "frozen.json")
