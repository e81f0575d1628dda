# Argument: a table, with a column `group` for clmm. Prints the CPU time, the log-likelihood, the
# five slopes and their standard errors.
suppressMessages(library(ordinal))
table <- read.csv(commandArgs(TRUE)[1], colClasses = "numeric")
table$answer <- ordered(table$answer)
slopes <- paste0("x", 1:5)
spent <- system.time(fit <- if (is.null(table$group)) {
  clm(answer ~ x1 + x2 + x3 + x4 + x5, data = table)
} else {
  table$group <- factor(table$group)
  clmm(answer ~ x1 + x2 + x3 + x4 + x5 + (1 | group), data = table)
})
errors <- sqrt(diag(vcov(fit)))[slopes]
cat(sprintf("%.17g", c(sum(spent[1:2]), logLik(fit), coef(fit)[slopes], errors)))
