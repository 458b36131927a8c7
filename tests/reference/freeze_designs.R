# Writes centres.csv and frozen_designs.json. From the repository root:
#   Rscript tests/reference/freeze_designs.R
suppressPackageStartupMessages({
  library(survival)
  library(prodlim)
  library(riskRegression)
})
here <- "tests/reference"

# Six centres of unequal size, in which the score matters more or less. Times are untied.

simulate <- function(sizes = c(50, 60, 70, 80, 100, 120)) {
  set.seed(20270102)
  centre <- rep(seq_along(sizes), sizes)
  n <- length(centre)
  a <- rnorm(n)
  event <- rexp(n, 0.15 * exp(c(0.2, 1.5, 0.6, 1.1, 0.3, 1.8)[centre] * a))
  censoring <- rexp(n, 0.04 + 0.01 * centre)
  time <- pmin(event, censoring)
  missing <- runif(n) < 0.3
  imputed <- replicate(4, ifelse(missing, rnorm(n, 0.6 * a, 0.8), a))
  round(data.frame(
    centre = centre, time = time, status = as.numeric(event <= censoring),
    entry = time * runif(n, 0, 0.9) * (runif(n) < 0.5),
    a = a, b = 0.6 * a + 0.8 * rnorm(n), risk = plogis(a - 0.6), imputed = imputed
  ), 6)
}
write.csv(simulate(), file.path(here, "centres.csv"), row.names = FALSE, quote = FALSE)
centres <- read.csv(file.path(here, "centres.csv"))
stopifnot(!anyDuplicated(centres$time))

# survival::concordance, stratified and on counting-process rows

of_fit <- function(fit) list(estimate = fit$concordance, variance = fit$var)
visits <- transform(pbcseq, stop = ave(day, id, FUN = function(day) c(day[-1], NA)))
visits <- transform(visits,
  dead = is.na(stop) & status == 2, stop = ifelse(is.na(stop), futime, stop)
)
concordances <- list(
  centres_within = of_fit(concordance(Surv(time, status) ~ a + strata(centre), centres, reverse = TRUE)),
  centres_entry = of_fit(concordance(Surv(entry, time, status) ~ a, centres, reverse = TRUE)),
  centres_entry_within = of_fit(
    concordance(Surv(entry, time, status) ~ a + strata(centre), centres, reverse = TRUE)
  ),
  gbsg_within = of_fit(concordance(Surv(rfstime, status) ~ nodes + strata(grade), gbsg, reverse = TRUE)),
  myeloma_entry = of_fit(concordance(Surv(entry, futime, death) ~ year, myeloma, reverse = TRUE)),
  pbcseq_start_stop = of_fit(
    concordance(Surv(day, stop, dead) ~ bili, visits, cluster = id, reverse = TRUE)
  )
)

# survival::survfit with delayed entry

curve <- summary(survfit(Surv(entry, futime, death) ~ 1, myeloma), times = c(365, 1826))
myeloma_risk <- list(times = curve$time, risk = 1 - curve$surv)

# riskRegression::Score on the subset at each landmark

score <- function(data, column, time, metric = "AUC") {
  table <- Score(list(data[[column]]),
    formula = Hist(time, status) ~ 1, data = data[c("time", "status")], times = time,
    metrics = metric, null.model = FALSE, verbose = -1
  )[[metric]]$score
  list(estimate = table[[metric]], se = table$se)
}
landmarks <- lapply(c(0, 1, 2.5), function(at) {
  subset <- transform(subset(centres, time > at), time = time - at)
  list(at = at, time = 3, auc = score(subset, "a", 3), brier = score(subset, "risk", 3, "Brier"))
})
# The half day keeps censorings off the times of deaths, where Score's rule differs.
by_visit <- lapply(c(365, 1096), function(at) {
  known <- subset(pbcseq, day <= at & futime > at)
  last <- known[!duplicated(known$id, fromLast = TRUE), ]
  last <- transform(last, time = futime - at + 0.5 * (status != 2), status = as.numeric(status == 2))
  list(at = at, time = 1000.25, auc = score(last, "bili", 1000.25))
})

# metafor and mice, on the logits of Score's AUCs

logits <- function(results) {
  auc <- sapply(results, `[[`, "estimate")
  list(value = qlogis(auc), variance = (sapply(results, `[[`, "se") / (auc * (1 - auc)))^2)
}
meta <- lapply(list(all = 1:6, alike = c(2, 4, 6)), function(kept) {
  each <- logits(lapply(kept, function(k) score(subset(centres, centre == k), "a", 4)))
  fit <- metafor::rma(each$value, each$variance,
    method = "REML", test = "knha", control = list(threshold = 1e-12, maxiter = 1000)
  )
  new <- predict(fit)
  c(each, list(
    centres = kept, time = 4, estimate = c(fit$beta), se = fit$se, lower = fit$ci.lb,
    upper = fit$ci.ub, between_variance = fit$tau2, i_squared = fit$I2 / 100,
    prediction_lower = new$pi.lb, prediction_upper = new$pi.ub
  ))
})
each <- logits(lapply(paste0("imputed.", 1:4), function(column) score(centres, column, 4)))
fit <- mice::pool.scalar(each$value, each$variance)
imputations <- c(each, list(time = 4, estimate = fit$qbar, se = sqrt(fit$t), freedom = fit$df))

packages <- c("riskRegression", "survival", "metafor", "mice")
jsonlite::write_json(
  list(
    about = "Written by tests/reference/freeze_designs.R. Pooled values are logits.",
    versions = sapply(packages, packageDescription, fields = "Version", simplify = FALSE),
    concordance = concordances, myeloma_risk = myeloma_risk, landmarks = landmarks,
    by_visit = by_visit, meta = meta, imputations = imputations
  ),
  file.path(here, "frozen_designs.json"),
  auto_unbox = TRUE, digits = I(17), pretty = 1
)
