# Argument: a table of lower and upper ends. Prints the least CPU time and the log-likelihood.
suppressMessages(library(icenReg))
table <- as.matrix(read.csv(commandArgs(TRUE)[1], colClasses = "numeric"))
spent <- replicate(3, sum(system.time(fit <<- ic_np(table, B = c(0, 1)))[1:2]))
cat(sprintf("%.17g", c(min(spent), fit$llk)))
