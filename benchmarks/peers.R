# Called by peers.py: prints the seconds of one fit, and its log likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(arguments[3:6])
rows <- sizes[1]; columns <- sizes[2]; states <- sizes[3]; iterations <- sizes[4]
numbers <- function(name) {
  path <- file.path(arguments[2], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- matrix(numbers("y"), rows, columns, byrow = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))

if (arguments[1] == "mclust") {
  name <- if (columns == 1) "V" else "VVV"
  variance <- list(modelName = name, d = columns, G = states)
  if (columns == 1) {
    y <- y[, 1]
    variance$sigmasq <- numbers("sigma")^2
    centres <- numbers("mu")
  } else {
    variance$sigma <- array(numbers("cov"), c(columns, columns, states))
    variance$cholsigma <- array(apply(variance$sigma, 3, chol), dim(variance$sigma))
    centres <- matrix(numbers("mu"), columns)
  }
  start <- list(pro = numbers("weight"), mean = centres, variance = variance)
  control <- emControl(tol = 0, itmax = iterations)
  seconds <- system.time(fit <- em(y, name, start, control = control, warn = FALSE))[["elapsed"]]
  loglik <- fit$loglik
} else {
  # Its closing table of response patterns takes minutes on this many, and is no part of EM.
  assignInNamespace("poLCA.compress", function(y) list(datamat = y[1:2, ], freq = c(1, 1)), "poLCA")
  answers <- as.data.frame(y + 1)
  chances <- matrix(numbers("p"), states, byrow = TRUE)
  start <- lapply(seq_len(columns), function(item) cbind(1 - chances[, item], chances[, item]))
  formula <- as.formula(paste0("cbind(", paste(names(answers), collapse = ","), ") ~ 1"))
  seconds <- system.time(fit <- poLCA(formula, answers, states, maxiter = iterations, tol = -Inf,
                                      probs.start = start, verbose = FALSE, calc.se = FALSE))[["elapsed"]]
  loglik <- fit$llik
}
cat("\n", sprintf("%.6f %.10f", seconds, loglik), "\n")
