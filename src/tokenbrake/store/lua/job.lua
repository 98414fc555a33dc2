-- Returns the parked background job that ARGV[1] names, if it has not been settled.
return redis.call('GET', key.job(ARGV[1]))
