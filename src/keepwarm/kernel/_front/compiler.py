"""Joins the parts of the compiler."""

from keepwarm.kernel._front import calls, expressions, library, statements
from keepwarm.kernel._front.frame import Frame


class CompilingFrame(Frame):
    evaluate = expressions.evaluate
    evaluate_all = expressions.evaluate_all
    condition = expressions.condition
    combine = expressions.combine
    run = statements.run
    invoke = calls.invoke
    invoke_function = calls.invoke_function
    apply = library.apply
