# Arguments: a table, and a number of rows. Prints the CPU time, then the fitted values of those
# first rows, and their standard errors.
suppressMessages(library(mgcv))
table <- read.csv(commandArgs(TRUE)[1], colClasses = "numeric")
spent <- system.time(
  fit <- bam(cbind(lower, upper) ~ s(x1) + s(x2) + x3 + x4 + x5, family = cnorm(), data = table)
)
found <- predict(fit, head(table, as.integer(commandArgs(TRUE)[2])), se.fit = TRUE)
cat(sprintf("%.17g", c(sum(spent[1:2]), found$fit, found$se.fit)))
