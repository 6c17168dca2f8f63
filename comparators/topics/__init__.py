"""What requests are about. Nothing here touches a database.

Start at `search.search_topics`. It turns `requests` into vectors, by word `weights` or with a model of `sentences`,
finds `clusters` of them, and gives each one of the `names` and some `phrases`. A `rule` then sorts any request.
"""
