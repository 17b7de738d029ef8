-- name: columns
SELECT name FROM pragma_table_info(:view)

-- name: views
SELECT DISTINCT name FROM pragma_table_list WHERE type = 'view' AND substr(name, 1, 1) <> '_' ORDER BY name
