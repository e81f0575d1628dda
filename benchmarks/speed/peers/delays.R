# Argument: a table. Prints the CPU time, the log-likelihood, and the mean and sd of the log delay.
suppressMessages(library(coarseDataTools))
table <- read.csv(commandArgs(TRUE)[1], colClasses = "numeric")
table <- as.matrix(cbind(table[c("EL", "ER", "SL", "SR")], type = 0))
spent <- system.time(capture.output(fit <- suppressMessages(dic.fit(table, dist = "L"))))
cat(sprintf("%.17g", c(sum(spent[1:2]), fit@loglik, fit@ests[1:2, "est"])))
