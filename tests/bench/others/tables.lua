-- Builds and drops many small tables and strings.
local total = 0
for batch = 1, 20 do
    local rows = {}
    for i = 1, 40000 do
        rows[i] = { id = i, name = "row-" .. batch .. "-" .. i, tags = { i, i * 7 } }
    end
    total = total + #rows
end
print(total)
