# Writes frozen.json, nwtco.csv and heart.csv beside this file: Rscript tests/api/cox_in_r/freeze.R
# nwtco and heart are from the R package survival (Terry Therneau and others, LGPL >= 2).
library(prodlim)
library(survival)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-15, iter.max = 50)

entry_for <- function(fit, data, times) {
  curves <- survfit(fit, newdata = data[1:3, ], ctype = 2, stype = 2, se.fit = FALSE)
  list(
    coef = I(unname(coef(fit))), se = I(unname(sqrt(diag(vcov(fit))))), loglik = fit$loglik,
    wald = unname(fit$wald.test), p = I(unname(tail(t(coef(summary(fit))), 1)[1, ])),
    limits = unname(exp(confint(fit))),
    times = times, risk = t(1 - summary(curves, times = times)$surv)
  )
}

# The case-cohort sample: every relapse, and the subcohort weighted up to all who did not relapse.
sample <- subset(nwtco, rel == 1 | in.subcohort)
sample$weight <- ifelse(sample$rel == 1, 1, sum(nwtco$rel == 0) / sum(sample$rel == 0))
write.csv(sample[c("edrel", "rel", "histol", "stage", "age", "weight")],
  file.path(here, "nwtco.csv"), row.names = FALSE, quote = FALSE)
weighted <- coxph(Surv(edrel, rel) ~ histol + stage + age, sample, weights = weight,
  robust = TRUE, control = tight)

write.csv(heart[c("id", "start", "stop", "event", "age", "surgery", "transplant")],
  file.path(here, "heart.csv"), row.names = FALSE, quote = FALSE)
rows <- coxph(Surv(start, stop, event) ~ age + surgery + transplant, heart, control = tight)
clustered <- update(rows, cluster = id)
smaller <- update(rows, . ~ age)

mgus <- transform(mgus2, time = ifelse(pstat == 1, ptime, futime),
  status = factor(ifelse(pstat == 1, 1, 2 * death)))
causes <- lapply(1:2, function(k) coxph(Surv(time, status == k) ~ age + sex, mgus, control = tight))
# The multi-state survfit is not used: under Efron's rule, its cumulative hazards differ from those
# of the same models fitted one by one. These are those models' hazards through the same formula.
curves <- lapply(causes, survfit, newdata = mgus[1:3, ], se.fit = FALSE)
incidence <- sapply(1:3, function(i) {
  step <- function(p, a, b) p %*% as.matrix(Matrix::expm(rbind(c(-a - b, a, b), 0, 0)))
  jumps <- lapply(curves, function(each) diff(c(0, each$cumhaz[, i])))
  states <- Reduce(function(p, j) step(p, jumps[[1]][j], jumps[[2]][j]), seq_along(jumps[[1]]),
    c(1, 0, 0), accumulate = TRUE)[-1]
  sapply(states[findInterval(c(60, 120, 240), curves[[1]]$time)], `[`, 2)
})
mgus$cause <- as.integer(as.character(mgus$status))
peer <- riskRegression::CSC(Hist(time, cause) ~ age + sex, mgus[names(mgus) != "status"])

jsonlite::write_json(
  list(
    survival = as.character(packageVersion("survival")),
    weighted = entry_for(weighted, sample, c(365, 1826)),
    start_stop = entry_for(rows, heart, c(30, 365)),
    clustered = entry_for(clustered, heart, c(30, 365)),
    nested = as.list(anova(smaller, rows)[2, 2:4]),
    competing = list(
      coef = c(sapply(causes, coef)), times = c(60, 120, 240), risk = t(incidence),
      csc = predict(peer, mgus[1:3, ], times = c(60, 120, 240), cause = 1)$absRisk
    )
  ),
  file.path(here, "frozen.json"), auto_unbox = TRUE, digits = I(15), pretty = 1
)
