# Times one R peer on a matrix of doubles, and prints the seconds and then the results.
#   Rscript peers.R TASK FILE COLUMNS [HORIZON ...]
suppressPackageStartupMessages({
  library(survival)
  library(prodlim)
  library(riskRegression)
})
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[2], "double", file.size(arguments[2]) / 8)
columns <- matrix(values, ncol = as.integer(arguments[3]))
data <- data.frame(time = columns[, 1], status = columns[, 2], score = columns[, 3])
x <- columns[, -(1:2)]
times <- as.numeric(arguments[-(1:3)])

score <- function(formula, model, data, times) {
  Score(list(matrix(data$score, nrow(data), length(times))),
    formula = formula, data = data, times = times, cens.model = model,
    metrics = "auc", null.model = FALSE, se.fit = TRUE, verbose = -1
  )$AUC$score$AUC
}
task <- switch(arguments[1],
  score_km = function() score(Hist(time, status) ~ 1, "km", data, times),
  score_cox = function() score(Hist(time, status) ~ score, "cox", data, times),
  landmarks = function() {
    sapply(times, function(s) {
      score(Hist(time, status) ~ 1, "km", transform(data[data$time > s, ], time = time - s), 0.5)
    })
  },
  uno = function() {
    coef(concordance(Surv(time, status) ~ score, data, timewt = "n/G2", reverse = TRUE, ymax = times))
  },
  coxph = function() coef(coxph(Surv(data$time, data$status) ~ x)),
  scan = function() {
    y <- Surv(data$time, data$status)
    adjust <- x[, 1:4]
    apply(x[, -(1:4)], 2, function(marker) coef(coxph(y ~ marker + adjust))[1])
  }
)
seconds <- c()
while (sum(seconds) < 3 && length(seconds) < 5) {
  seconds <- c(seconds, system.time(result <- task())[["elapsed"]])
}
cat(format(c(min(seconds), result), digits = 15), "\n")
