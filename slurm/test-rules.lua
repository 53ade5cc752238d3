-- Imitations of the rules that sites enforce at submission, for the test cluster.
-- A rule binds the partitions that have its name as a word of theirs: `gpuonly-nomem-7` has two rules, and `main` none.

local function gpus(job)
    local asked = (job.tres_per_node or "") .. (job.tres_per_job or "") .. (job.tres_per_task or "")
    return asked:find("gpu") and asked or nil
end

-- Each gives the reason for which it refuses a job, if it does.
local rules = {
    gpuonly = function(job)
        return not gpus(job) and "This partition is for jobs that use a GPU."
    end,
    typed = function(job)
        return gpus(job) and not gpus(job):find("fake") and "Name the type of GPU.\nThe types here are: fake."
    end,
    pergpus = function(job)
        return (job.tres_per_node or ""):find("gpu") and "Ask for GPUs with --gpus."
    end,
    nomem = function(job)
        return job.min_mem_per_node and "Do not use --mem: memory comes with the CPUs."
    end,
    constrained = function(job)
        return not job.features and "Every job needs a --constraint."
    end,
    noarray = function(job)
        return job.array_inx and "This site takes single jobs only."
    end,
    norequeue = function(job)
        job.requeue = 0
    end,
}

function slurm_job_submit(job, partitions, user)
    for word in (job.partition or ""):gmatch("%a+") do
        local reason = rules[word] and rules[word](job)
        if reason then
            slurm.log_user(reason)
            return slurm.ERROR
        end
    end
    return slurm.SUCCESS
end

function slurm_job_modify(request, job, partitions, user)
    return slurm.SUCCESS
end
