# Writes oracle.json: what R makes of formulas and expressions. Run it in this folder.
library(splines)
set.seed(1)

quoted <- function(x) ifelse(is.na(x), "null", encodeString(x, quote = '"'))
json <- function(x) {
  if (is.list(x)) {
    items <- vapply(x, json, "")
    if (is.null(names(x))) return(paste0("[", paste(items, collapse = ",\n"), "]"))
    return(paste0("{", paste0(quoted(names(x)), ":", items, collapse = ","), "}"))
  }
  items <- if (is.character(x)) quoted(x) else ifelse(is.na(x), "null", sprintf("%.12g", as.numeric(x)))
  paste0("[", paste(items, collapse = ","), "]")
}

labels <- c(
  "I((x-3)^2)", "cut(x,c(0,.3,.6,1))", "relevel(factor(g),ref='b')", "I(x-quantile(x,1/3))",
  "ns(x,knots=quantile(x,1:2/3),Boundary.knots=range(x))", "`a b`", "log(`a b`+`x`)", "`if`", "`_x`", "`.2x`",
  "I(x*1e5+123456+.0001+.001+1e-15+0.1234567890123456789+1e15+0x10+1200000+1.50+0)", "I(x%%2+x%/%2)",
  "I(x%in%c(1,2))", "I(x**2)", "I(!x==1|x<=-2&x!=3)", "I(-x^-2)", "I(g=='q\"\\n')", "poly(x,2,raw=T)",
  "s(k=5,x)", "splines::ns(x,df=2)", "I(x/2L)", "I(x<Inf)", "ifelse(x>pi,NA,x)")

random_side <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(sample(c("a", "b", "c", "d", "x", "z"), 1))
  operator <- sample(c("+", "+", "+", "*", ":", ":", "/", "%in%", "^", "-"), 1)
  if (operator == "^") return(sprintf("(%s + %s)^%d", random_side(depth - 1), random_side(depth - 1), sample(2:3, 1)))
  text <- paste(random_side(depth - 1), operator, random_side(depth - 1))
  if (operator == "-") text <- sprintf("(%s + I(x^2))", text)  # R mishandles an operand with no terms.
  if (runif(1) < 0.5) sprintf("(%s)", text) else text
}
cells <- expand.grid(a = letters[1:3], b = letters[1:3], c = letters[1:3], d = letters[1:3])
cells <- cbind(y = 1, cells, x = 1, z = 1)
sides <- c(".", ".^2", ". - a + a:b", "b + .", "a*b*c*d", "(a + b + c + d)^3", "0 + a:b", "0 + x + x:a", "0 + x:a + b",
           "0 + a:b + a:c", "0 + x:z + a:x + b:x", "a - (b - 1)", "a - 0", "a + (b - 1)", "-1 + a", "a - 1 + 1", "1", "0",
           "-a + b", "(1 + a)*b", "a + (x > 1) + y:a", "a*offset(x)", "x + x^2",
           replicate(120, paste0(sample(c("", "0 + "), 1), random_side(3))))
formulas <- lapply(sides, function(side) {
  found <- terms(as.formula(paste("y ~", side)), data = cells)
  assign <- attr(model.matrix(found, cells), "assign")
  names <- attr(found, "term.labels")
  list(text = paste("y ~", side), terms = names, intercept = attr(found, "intercept"),
       widths = tabulate(assign, length(names)))
})

updates <- lapply(list(
  c("y ~ a*b + offset(x)", "log(.) ~ . - a + c:b"), c("y ~ b:a + a + b", ". ~ ."), c("y ~ a - 1", ". ~ . + b"),
  c("y ~ a - 1", ". ~ b + . + 1"), c("y ~ a + b + offset(x)", "~ .^2"), c("y - 1 ~ a + b", "I(.*2) ~ ."),
  c("y - 1 ~ a", "log(.) ~ b"), c("y ~ a/I(x - 3)", ". ~ . + a/I((x - 3)^2)"), c("y ~ a + b", "z ~ .*c - 1")
), function(pair) {
  new <- terms(update(as.formula(pair[1]), as.formula(pair[2])))
  list(texts = pair, response = deparse(new[[2]]), terms = attr(new, "term.labels"), intercept = attr(new, "intercept"))
})

# The first 16 rows are the training rows. The rest lie beyond their range, or are missing.
d <- data.frame(x = c(round(runif(16), 3), -0.4, 1.7, NA), z = c(round(rnorm(16), 3), 4, NA, -4),
                n = c(1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 3, 4, 10, 10, 7, 2, 3, NA),
                g = c(rep(c("b", "a", "c", "b"), 4), "a", NA, "c"))
training <- d[1:16, ]
described <- function(text, value) {
  if (is.factor(value)) return(list(text = text, labels = as.character(value), levels = levels(droplevels(value)),
                                    ordered = is.ordered(value)))
  if (is.logical(value) || is.character(value)) return(list(text = text, labels = as.character(value)))
  list(text = text, numbers = as.numeric(value), suffixes = if (NCOL(value) > 1) colnames(value) else character())
}
replayed <- lapply(c(
  "poly(x, 3)", "poly(x, 1)", "poly(n, degree = 4)", "poly(log(z + 5), 2)", "poly(x, 3, raw = TRUE)",
  "poly(x, z, degree = 2)", "poly(x, z, n, degree = 2, raw = TRUE)", "scale(x)", "scale(x, center = FALSE)",
  "scale(x, scale = FALSE)", "scale(x > 0.5)", "bs(x)", "bs(x, 6)", "bs(x, df = 4, degree = 1)",
  "bs(x, df = 5, degree = 2, intercept = TRUE)", "bs(x, knots = c(0.6, 0.3, 0.3))", "bs(n, df = 6)",
  "bs(x, df = 5, Boundary.knots = c(0.2, 0.8))", "ns(x)", "ns(x, 2)", "ns(x, 3)", "ns(z, df = 4)", "ns(x, 7)",
  "ns(x, 4, intercept = TRUE)", "ns(x, 2, intercept = TRUE)", "ns(-n, 4)", "ns(x, 3, Boundary.knots = c(0.2, 0.8))",
  "ns(x, knots = quantile(x, 1:2/3), Boundary.knots = range(x))", "ns(x, knots = seq(0.2, 0.8, by = 0.2))",
  "I(x + z * n - 2/x^2)", "I(-x^2 + 2^-n - -z)", "I(2^x^2)", "I(z %% 0.7 + z %/% 0.7 * 2)", "log(n, 10)", "log(n, base = 3)",
  "round(x, 2)", "round(n/2)", "round(n * 5, -1)", "signif(z, 2)", "pmax(x, z, 0)", "pmin(x, z, na.rm = TRUE)",
  "ifelse(x > 0.5, z, 0)", "ifelse(x > 0.5, 'hi', g)", "ifelse(z > 0, x > 0.5, NA)", "I(g == 'a')", "I('b' != g)",
  "I(g %in% c('a', 'c'))", "I(n %in% 1:3)", "I(x > 0.5 & z > 0)", "I(x < 0.5 | z > 0)", "I(!x > 0.5 & z < 0)",
  "xor(x > 0.5, z > 0)", "I((x > 0.5) * z)", "I(n == '10')", "is.na(x)", "as.numeric(x > 0.5)", "as.integer(z * 3)",
  "as.numeric(factor(g))", "as.numeric(as.character(factor(n)))", "as.numeric(cut(x, c(-9, -5, 0.5, 9)))",
  "sin(2 * pi * x)", "cospi(x)", "qlogis(plogis(z))", "qnorm(pnorm(z))", "atan2(x, z)", "lgamma(n)", "cbind(n, k = 10 - n)",
  "factor(n)", "as.factor(g)", "ordered(n)", "factor(n, c(3, 1, 2))", "factor(g, labels = 'L')", "factor(x > 0.5)",
  "factor(g, levels = c('c', 'b', 'a'), labels = c('u', 'v', 'u'))", "factor(g, exclude = c('b', NA))",
  "I(ordered(g, c('c', 'a', 'b')) >= 'a')", "relevel(factor(g), ref = 'c')", "relevel(factor(n), '10')",
  "relevel(factor(n), 3)", "interaction(g, n > 2)", "interaction(n, g, sep = '_')", "cut(x, c(0, 0.3, 0.6, 1))",
  "cut(n, c(1, 3, 10))", "cut(n, c(1, 3, 10), include.lowest = TRUE)", "cut(n, c(1, 3, 10), right = FALSE)",
  "cut(n, c(1, 3, 10), right = FALSE, include.lowest = TRUE)", "cut(n * 1000, c(-Inf, 1000, 2500, Inf))",
  "cut(n, c(1.0001, 1.0002, 20))", "cut(n, 0:4, labels = FALSE)", "cut(n, c(0, 2, 9), c('lo', 'hi'), ordered_result = TRUE)"
), function(text) {
  frame <- suppressWarnings(model.frame(as.formula(paste("~", text)), training, na.action = na.pass))
  described(text, suppressWarnings(eval(attr(terms(frame), "predvars"), d))[[1]])
})
# R would learn these anew from the new rows, so only the training rows are compared.
relearned <- lapply(c(
  "I(x - mean(x))", "I(scale(x)^2)", "I(x/sd(x) + var(z) - median(n) + IQR(z) + sum(x))", "I((x - min(x))/max(x, z))",
  "scale(x, 0.5, 2)", "scale(x, 0.5)", "cut(x, 4)", "cut(z, 3, dig.lab = 5)", "cut(x, quantile(x), include.lowest = TRUE)", "I(poly(x, 2)^2 * z)",
  "poly(x - mean(x - median(z)), 2)", "I(x > mean(n > 1))", "ns(x, knots = seq(min(x), max(x), length.out = 4)/2 + 0.1)"
), function(text) described(text, eval(str2lang(text), training)))

writeLines(json(list(
  labels = lapply(labels, function(text) c(text, attr(terms(as.formula(paste("~", text))), "term.labels"))),
  formulas = formulas, updates = updates, data = as.list(d), expressions = c(replayed, relearned)
)), "oracle.json")
