-- Finds the lowest samples that have some fields.
-- ARGV: the sample to start at, how many are wanted, and the fields.
-- Returns 'unordered', 'end' or the sample to go on at, and then the samples.
if not is_ordered() then return { 'unordered', {} } end
local from, wanted, fields, found = ARGV[1], tonumber(ARGV[2]), {}, {}
for at = 3, #ARGV do fields[at - 2] = ARGV[at] end
-- Other clients wait while a script runs.
for _ = 1, 2000 do
  local sample, is_ready = seek(fields, from)
  if is_ready then found[#found + 1] = sample end
  if not sample or #found == wanted then return { 'end', found } end
  from = is_ready and plus(sample, 1) or sample
end
return { from, found }
