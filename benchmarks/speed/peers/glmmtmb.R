# Argument: a table of exact rows. Prints the CPU time, the five slopes and their standard errors.
suppressMessages(library(glmmTMB))
table <- read.csv(commandArgs(TRUE)[1], colClasses = "numeric")
table$group <- factor(table$group)
spent <- system.time(fit <- glmmTMB(y ~ x1 + x2 + x3 + x4 + x5 + (1 + x1 | group), data = table))
found <- summary(fit)$coefficients$cond[paste0("x", 1:5), ]
cat(sprintf("%.17g", c(sum(spent[1:2]), found[, 1], found[, 2])))
