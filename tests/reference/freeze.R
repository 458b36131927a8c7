# Writes simulated.csv and frozen.json. From the repository root:
#   Rscript tests/reference/freeze.R
suppressPackageStartupMessages({
  library(survival)
  library(prodlim)
  library(riskRegression)
})
here <- "tests/reference"

# Cohorts. cohorts.py builds the same columns.

simulate <- function(n = 300) {
  set.seed(20240607)
  a <- rnorm(n)
  b <- 0.6 * a + 0.8 * rnorm(n)
  group <- sample(c("a", "b", "c"), n, replace = TRUE)
  censoring <- rexp(n, 0.08 * exp(0.6 * a + 0.4 * (group == "b")))
  event <- rexp(n, 0.12 * exp(0.8 * a + 0.2 * b))
  competing <- rexp(n, 0.05 * exp(-0.3 * b))
  latent <- cbind(censoring, event, competing)
  data.frame(
    time = round(apply(latent, 1, min), 6), status = apply(latent, 1, which.min) - 1,
    score_a = round(a, 6), score_b = round(b, 6),
    risk_a = round(plogis(a - 0.6), 6), risk_b = round(plogis(0.7 * b - 0.4), 6),
    group = group, weight = round(runif(n, 0.4, 3), 2)
  )
}
write.csv(simulate(), file.path(here, "simulated.csv"), row.names = FALSE, quote = FALSE)
simulated <- read.csv(file.path(here, "simulated.csv"))
stopifnot(!anyDuplicated(simulated$time), !anyDuplicated(simulated$score_a))

dataset <- function(name) read.csv(sprintf("src/survroc/_data/datasets/%s.csv", name))
cohorts <- list(
  untied = transform(simulated, status = as.numeric(status != 0)),
  untied_competing = simulated,
  lung = transform(dataset("lung"),
    status = as.numeric(status == 2), lp = 0.0170453318 * age - 0.5132185171 * sex,
    risk_a = age / 128, risk_b = 0.75 - sex / 4, weight = 0.5 + age %% 4 / 2
  ),
  gbsg = transform(dataset("gbsg"),
    time = rfstime, risk_a = nodes / (nodes + 5), risk_b = size / 128,
    grade_label = paste0("g", grade), weight = 0.5 + age %% 4 / 2
  ),
  mgus2 = transform(subset(dataset("mgus2"), !is.na(mspike)),
    time = ifelse(pstat == 1, ptime, futime), status = ifelse(pstat == 1, 1, 2 * death),
    risk_a = mspike / 16, risk_b = age / 1024
  )
)
for (name in c("lung", "gbsg", "mgus2")) {
  shifted <- transform(cohorts[[name]], time = time + 0.25 * (status == 0))
  cohorts[[paste0(name, "_shifted")]] <- shifted
}

# riskRegression::Score

run_score <- function(cohort, columns, times, covariates, ...) {
  data <- cohorts[[cohort]]
  predictions <- lapply(data[columns], function(x) matrix(x, length(x), length(times)))
  Score(predictions,
    formula = reformulate(c("1", covariates), quote(Hist(time, status))),
    data = data[c("time", "status", covariates)], times = times, cause = 1,
    cens.model = if (length(covariates)) "cox" else "km", verbose = -1, ...
  )
}

# `columns` maps our names to those of the table.
pick <- function(table, columns) {
  table <- setNames(as.data.frame(table)[columns], names(columns))
  table[] <- lapply(table, function(x) {
    if (is.factor(x) || is.character(x)) sub("Null model", "null", x) else x
  })
  table
}

score_entry <- function(metric, cohort, columns, times, covariates) {
  brier <- metric == "Brier"
  result <- run_score(cohort, columns, times, covariates,
    metrics = metric, null.model = brier, summary = if (brier) "ipa"
  )[[metric]]
  list(
    cohort = cohort, scores = I(columns), times = I(times), covariates = I(covariates),
    estimates = pick(result$score, c(
      score = "model", time = "times", estimate = metric, se = "se", if (brier) c(ipa = "IPA")
    )),
    contrasts = pick(result$contrasts, c(
      first = "model", second = "reference", time = "times",
      delta = paste0("delta.", metric), se = "se", p = "p"
    ))
  )
}

cutpoint_entry <- function(cohort, column, time, covariates, thresholds) {
  result <- run_score(cohort, column, time, covariates,
    metrics = "auc", null.model = FALSE, cutpoints = thresholds
  )$AUC$cutpoints
  list(
    cohort = cohort, score = column, time = time, covariates = I(covariates),
    rows = pick(result, c(
      threshold = "risk", tpr = "TPR", tpr_se = "se.TPR", fpr = "FPR", fpr_se = "se.FPR",
      ppv = "PPV", ppv_se = "se.PPV", npv = "NPV", npv_se = "se.NPV"
    ))
  )
}

# The second untied horizon is an event time, and the last untied threshold is that case's score.
on_horizon <- with(simulated, which(time == min(time[status == 1 & time > 4])))
untied <- list(
  scores = c("score_a", "score_b"), times = c(2, simulated$time[on_horizon], 7),
  covariates = c("score_a", "score_b", "group"),
  thresholds = c(-0.5, 0.25, simulated$score_a[on_horizon])
)
plans <- list(
  untied = untied,
  untied_competing = untied,
  lung = list(
    scores = c("lp", "age"), times = c(180, 365, 540), covariates = c("age", "sex"),
    thresholds = c(0.25, 0.6)
  ),
  gbsg = list(
    scores = c("nodes", "age"), times = c(730, 1826), covariates = c("nodes", "age", "hormon"),
    thresholds = c(3, 3.5, 4)
  ),
  mgus2 = list(
    scores = c("mspike", "age"), times = c(60, 120), covariates = c("mspike", "age"),
    thresholds = c(1.05, 1.5)
  )
)

auc <- brier <- cutpoints <- list()
for (cohort in names(cohorts)) {
  plan <- plans[[sub("_shifted", "", cohort)]]
  times <- plan$times + 0.5 * endsWith(cohort, "_shifted")
  for (model in c("km", "cox")) {
    key <- paste(cohort, model, sep = "/")
    covariates <- if (model == "cox") plan$covariates else character()
    auc[[key]] <- score_entry("AUC", cohort, plan$scores, times, covariates)
    brier[[key]] <- score_entry("Brier", cohort, c("risk_a", "risk_b"), times, covariates)
    cutpoints[[key]] <- cutpoint_entry(
      cohort, plan$scores[1], times[2], covariates, sort(plan$thresholds)
    )
  }
}

# Score under other codes for the same causes, and with covariates beside cens.model = "km"

score_row <- function(data, formula, ...) {
  result <- Score(list(data$score_a),
    formula = formula, data = data, times = 7, metrics = "auc", null.model = FALSE,
    verbose = -1, ...
  )$AUC$score
  list(estimate = result$AUC, se = result$se)
}
swapped <- transform(simulated, status = c(0, 2, 1)[status + 1])
variants <- list(
  swapped_causes = score_row(swapped, Hist(time, status) ~ 1, cause = 2),
  km_with_covariates = score_row(simulated, Hist(time, status) ~ group, cause = 1, cens.model = "km")
)

# survival::concordance

concordance_entry <- function(cohort, column, method, tau, weighted) {
  data <- cohorts[[cohort]]
  fit <- concordancefit(Surv(data$time, data$status), data[[column]],
    weights = if (weighted) data$weight else rep(1, nrow(data)), ymax = tau,
    timewt = c(harrell = "n", uno = "n/G2")[[method]], reverse = TRUE
  )
  list(
    cohort = cohort, score = column, method = method, tau = tau, weighted = weighted,
    estimate = fit$concordance, variance = fit$var
  )
}

concordances <- list()
for (cohort in c("untied", "lung", "gbsg")) {
  plan <- plans[[cohort]]
  tau <- plan$times[if (cohort == "lung") 3 else 2]
  for (method in c("harrell", "uno")) for (limited in c(FALSE, TRUE)) for (w in c(FALSE, TRUE)) {
    key <- paste(c(cohort, method, if (limited) "tau", if (w) "weighted"), collapse = "/")
    concordances[[key]] <- concordance_entry(cohort, plan$scores[1], method, if (limited) tau, w)
  }
}

# survival::coxph

cox_entry <- function(cohort, covariates, weighted, rows = 1:5) {
  data <- cohorts[[cohort]]
  data$w <- if (weighted) data$weight else 1
  times <- plans[[cohort]]$times
  fit <- coxph(reformulate(covariates, quote(Surv(time, status))),
    data = data, weights = w, ties = "efron", robust = TRUE, model = TRUE,
    control = coxph.control(eps = 1e-14, toler.chol = 1e-15, iter.max = 50)
  )
  curves <- survfit(fit, newdata = data[rows, ], ctype = 2, stype = 2, se.fit = FALSE)
  list(
    cohort = cohort, covariates = I(covariates), weighted = weighted,
    terms = names(coef(fit)), coef = unname(coef(fit)),
    se = sqrt(diag(fit$naive.var)), robust_se = sqrt(diag(fit$var)), loglik = fit$loglik,
    rows = rows - 1, times = times, risk = unname(t(1 - summary(curves, times = times)$surv))
  )
}

cox_covariates <- list(
  untied = c("score_a", "score_b", "group"), lung = c("age", "sex"),
  gbsg = c("nodes", "age", "hormon", "grade_label")
)
cox <- list()
for (cohort in names(cox_covariates)) for (w in c(FALSE, TRUE)) {
  key <- paste(c(cohort, if (w) "weighted"), collapse = "/")
  cox[[key]] <- cox_entry(cohort, cox_covariates[[cohort]], w)
}

about <- list(
  source = "Written by tests/reference/freeze.R.",
  cohort = paste(
    "A name for cohorts.load. Status is 0 censored, 1 event of interest, 2 competing.",
    "'untied' counts both simulated causes as the event. A '_shifted' cohort has 0.25 added to",
    "its censoring times, and its horizons here already have 0.5 added."
  ),
  covariates = "In auc, brier and cutpoints: those of the Cox censoring model. None: Kaplan-Meier.",
  weighted = "If true, the column 'weight' holds subject weights.",
  auc = "riskRegression::Score. Controls are all non-cases. A contrast is first minus second.",
  brier = "riskRegression::Score. A risk column serves every horizon. 'null' is its null model.",
  cutpoints = "riskRegression::Score with cutpoints, under its own threshold rule.",
  variants = "riskRegression::Score for score_a in 'untied_competing' at time 7.",
  concordance = "survival::concordancefit: timewt 'n' (harrell) or 'n/G2' (uno), and ymax = tau.",
  coxph = paste(
    "survival::coxph and survfit, both with Efron's rule. 'se' is model-based, 'loglik' is at",
    "zero and at 'coef', and risk[i][j] is for row rows[i] (from 0) at times[j]."
  )
)
packages <- c("riskRegression", "survival", "prodlim", "rms", "jsonlite")
versions <- c(
  list(R = as.character(getRversion())),
  sapply(packages, packageDescription, fields = "Version", simplify = FALSE)
)
jsonlite::write_json(
  list(
    about = about, versions = versions, auc = auc, brier = brier, cutpoints = cutpoints,
    variants = variants, concordance = concordances, coxph = cox
  ),
  file.path(here, "frozen.json"),
  auto_unbox = TRUE, digits = I(17), pretty = 1, na = "null", null = "null"
)
