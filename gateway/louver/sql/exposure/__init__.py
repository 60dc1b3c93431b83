"""Works out, for the guard's `new_rows` limit and its decoys, which rows of tables an answer shows.

A column is exposed if it is tagged and the role sees it in clear. A query that uses one gets extra outputs,
called marks, which name or count the rows behind each row of its answer. The answer itself does not change.
"""
