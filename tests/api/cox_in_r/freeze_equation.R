# Writes equation.json beside this file: Rscript tests/api/cox_in_r/freeze_equation.R
# gbsg is from the R package survival (Terry Therneau and others, LGPL >= 2).
library(survival)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-15, iter.max = 50)
times <- c(365, 730, 1826)
cox <- function(right, data) {
  coxph(update(Surv(rfstime, status) ~ 1, right), data, control = tight, model = TRUE)
}
survival_of <- function(fit, new) {
  summary(survfit(fit, newdata = new, se.fit = FALSE), times = times)$surv
}

cohort <- transform(gbsg, published = 0.5 * log(nodes) + 1)
extended <- cox(. ~ age + pgr + offset(published), cohort)
recalibrated <- cox(. ~ age + pgr + published, cohort)
mean_subject <- data.frame(age = mean(cohort$age), pgr = mean(cohort$pgr), published = 0)

# Every fourth patient has the receptors of the one k rows on.
row <- seq_len(nrow(gbsg)) - 1
completed <- lapply(1:4, function(k) {
  from <- ifelse(row %% 4 == 0, (row + k) %% nrow(gbsg), row) + 1
  transform(gbsg, pgr = pgr[from], er = er[from])
})
fits <- lapply(completed, cox, right = . ~ age + pgr + er)
estimates <- sapply(fits, coef)
variances <- simplify2array(lapply(fits, vcov))
pooled <- mitml::testEstimates(qhat = estimates, uhat = variances)
both <- mitml::testConstraints(qhat = estimates, uhat = variances, constraints = c("pgr", "er"))
log_hazards <- sapply(fits, function(fit) log(-log(survival_of(fit, gbsg[1:3, ]))))

jsonlite::write_json(
  list(
    survival = as.character(packageVersion("survival")),
    mitml = as.character(packageVersion("mitml")), times = times,
    offset = list(
      coef = unname(coef(extended)), covariance = unname(vcov(extended)), loglik = extended$loglik,
      baseline = survival_of(extended, mean_subject),
      risk = t(1 - survival_of(extended, cohort[1:3, ])),
      slope_is_one = 2 * (recalibrated$loglik[2] - extended$loglik[2]),
      loglik_alone = cox(. ~ offset(published), cohort)$loglik
    ),
    pooled = list(
      coef = unname(pooled$estimates[, 1]), se = unname(pooled$estimates[, 2]),
      p = unname(pooled$estimates[, 5]), limits = unname(exp(confint(pooled))),
      test = unname(both$test[1, 1:4]), risk = t(matrix(1 - exp(-exp(rowMeans(log_hazards))), 3))
    )
  ),
  file.path(here, "equation.json"), auto_unbox = TRUE, digits = I(15), pretty = TRUE
)
