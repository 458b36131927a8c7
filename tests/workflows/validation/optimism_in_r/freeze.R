# Writes frozen.json. Run from this folder: Rscript freeze.R
suppressPackageStartupMessages(library(rms))

# Every sixth subject, so that eight covariates overfit visibly.
gbsg <- read.csv("../../../../src/survroc/_data/datasets/gbsg.csv")
gbsg <- gbsg[seq(1, nrow(gbsg), by = 6), ]
fit <- cph(Surv(rfstime, status) ~ age + meno + size + grade + nodes + pgr + er + hormon,
  data = gbsg, x = TRUE, y = TRUE
)
set.seed(1)
found <- validate(fit, method = "boot", B = 2000)[, c("index.orig", "index.corrected")]
figures <- list(c = unname(found["Dxy", ]) / 2 + 0.5, slope = unname(found["Slope", ]))
writeLines(jsonlite::toJSON(figures, digits = 8, pretty = TRUE), "frozen.json")
