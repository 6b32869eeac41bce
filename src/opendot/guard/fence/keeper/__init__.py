"""The keeper: a small process that enters a fence once, starts commands in it, and outlasts none of them.

Commands are its children, so they share one fence and cost one fork each. Whatever they leave behind
becomes its child too. When opendot's end of the channel closes, for whatever reason, it ends them all.

It runs in a bare interpreter as the top-level package `keeper`, and its start is part of every
`opendot run`. So these modules import each other relatively, and use only the quickest parts of the
standard library (`_socket` and `_signal` spare it `enum`).
"""
