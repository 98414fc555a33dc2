"""One module per wire format: parse a request, edit it, meter its reply, refuse it.

`routes` picks the `Format` for a path. The format parses the body into a `Request`, which reads its history as
neutral turns and takes edits. The request makes a `Meter`, which reads the reply as it goes by. A new format is one
module with those three classes, and one entry in `routes.FORMATS`.
"""
