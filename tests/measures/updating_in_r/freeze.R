# Remakes values.json: Rscript tests/measures/updating_in_r/freeze.R, from the project's root.
library(survival)

g <- read.csv("src/survroc/_data/datasets/gbsg.csv")
horizon <- 1500.5
predictor <- 0.05 * g$nodes + 0.3 * g$grade - 0.001 * g$pgr
rate <- exp(predictor) / 6000
g$z <- log(rate * horizon)

# Over follow-up: a Poisson model of the events, and a Cox model of the predictor.
g$exit <- pmin(g$rfstime, horizon)
g$case <- g$status * (g$rfstime <= horizon)
ratio <- exp(coef(glm(case ~ offset(log(rate * exit)), poisson, g)))
cox <- coxph(Surv(exit, case) ~ z, g, robust = TRUE)

# At the horizon: survival's own censoring weights, in a binomial model.
g$weight <- rttright(Surv(rfstime, status) ~ 1, g, times = horizon)
control <- glm.control(1e-14, 100)
line <- glm(case ~ z, quasibinomial("cloglog"), g, weight, control = control)
shift <- glm(case ~ offset(z), quasibinomial("cloglog"), g, weight, control = control)

values <- list(
  observed_expected = ratio, slope = coef(cox), slope_se = sqrt(vcov(cox)),
  line = coef(line), shift = coef(shift)
)
text <- sapply(values, function(each) paste(sprintf("%.12g", each), collapse = ", "))
writeLines(
  c("{", paste(sprintf('  "%s": [%s]', names(values), text), collapse = ",\n"), "}"),
  "tests/measures/updating_in_r/values.json"
)
