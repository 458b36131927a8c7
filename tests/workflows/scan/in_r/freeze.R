# Writes frozen.json beside this file: Rscript tests/workflows/scan/in_r/freeze.R
# gbsg and heart are from the R package survival (Terry Therneau and others, LGPL >= 2).
library(survival)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-15, iter.max = 50)

# A row for each marker: its hazard ratio, limits and p-value, in a model with `without`.
scan <- function(without, data, markers, robust = FALSE) {
  t(sapply(markers, USE.NAMES = FALSE, function(marker) {
    own <- data[!is.na(data[[marker]]), ]
    environment(without) <- environment()
    fit <- function(formula, ...) {
      coxph(formula, own, weights = weight, cluster = unit, robust = robust, ...)
    }
    if (!robust) fit <- function(formula, ...) coxph(formula, own, ...)
    smaller <- fit(without, control = tight)
    formula <- update(without, paste(". ~ . +", marker))
    larger <- suppressWarnings(fit(formula, control = tight))
    p <- pchisq(2 * (tail(larger$loglik, 1) - tail(smaller$loglik, 1)), 1, lower.tail = FALSE)
    if (robust) {
      start <- fit(formula, init = c(coef(smaller), 0), iter.max = 0)
      step <- colSums(residuals(start, "dfbeta", weighted = TRUE))
      z <- c(step[length(step)] / sqrt(vcov(start)[marker, marker]), coef(summary(larger))[marker, "z"])
      p <- 2 * pnorm(-min(abs(z)))
    }
    unname(c(exp(c(coef(larger)[marker], confint(larger)[marker, ])), p))
  }))
}

row <- seq_len(nrow(gbsg)) - 1
cohort <- transform(gbsg, months = ceiling(rfstime / 30), gappy = ifelse(row %% 5 == 0, NA, pgr),
  spared = 1 * (status == 0 & row %% 40 == 0), weight = 1, unit = row)
markers <- c("size", "nodes", "pgr", "er", "hormon", "gappy", "spared")
adjusted <- Surv(months, status) ~ age + factor(grade)

jsonlite::write_json(
  list(
    survival = as.character(packageVersion("survival")),
    alone = scan(Surv(months, status) ~ 1, cohort, markers),
    adjusted = scan(adjusted, cohort, markers),
    within = scan(update(adjusted, . ~ . + strata(meno)), cohort, markers),
    by = do.call(rbind, lapply(split(cohort, cohort$meno), scan, without = adjusted, markers)),
    tau = scan(adjusted, transform(cohort, status = status * (months <= 24)), markers),
    competing = scan(adjusted, transform(cohort, status = status * (row %% 3 > 0)), markers),
    landmark = scan(adjusted, subset(cohort, months > 12), markers),
    weights = scan(adjusted, transform(cohort, weight = 1 + row %% 3), markers, TRUE),
    cluster = scan(adjusted, transform(cohort, unit = row %/% 4), markers, TRUE),
    entry = scan(Surv(start, stop, event) ~ age + strata(surgery),
      transform(heart, treated = as.integer(transplant) - 1, weight = 1, unit = id),
      "treated", TRUE)
  ),
  file.path(here, "frozen.json"), auto_unbox = TRUE, digits = I(12), pretty = TRUE
)
