"""The playground: a server that trains through `fit`, and a page that only draws what it is sent."""
