# Arguments: a table, a package and its function. Prints the CPU time, the log-likelihood, the five
# slopes and, if the function gives them, their standard errors.
arguments <- commandArgs(TRUE)
suppressMessages(library(arguments[2], character.only = TRUE))
table <- read.csv(arguments[1], colClasses = "numeric")
peer <- arguments[3]
terms <- ~ x1 + x2 + x3 + x4 + x5
formula <- update(terms, Surv(time, event) ~ .)
spent <- system.time(fit <- switch(peer,
  coxph = coxph(formula, table),
  ic_sp = ic_sp(update(terms, cbind(lower, upper) ~ .), table, model = "ph", bs_samples = 0),
  flexsurvspline = flexsurvspline(formula, table, k = 3),
  flexsurvreg = flexsurvreg(formula, data = table, dist = "gengamma"),
  # Its own search for starting values takes gigabytes even on a small table.
  flexsurvcure = flexsurvcure(Surv(time, event) ~ x1 + x4, table,
    anc = list(scale = terms), dist = "weibull", inits = c(0.25, 1.5, 1)
  )
))
loglik <- if (peer == "ic_sp") fit$llk else tail(fit$loglik, 1)
errors <- if (peer != "ic_sp") tail(sqrt(diag(vcov(fit))), 5)
cat(sprintf("%.17g", c(sum(spent[1:2]), loglik, tail(coef(fit), 5), errors)))
