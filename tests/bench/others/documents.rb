# Writes and parses many JSON documents.
require 'json'

rows = (1..2000).map { |id| { id: id, name: "row-#{id}" * 8, tags: (1..8).map { |tag| "tag-#{tag}" } } }
puts((1..150).sum { JSON.parse(JSON.generate(rows)).size })
