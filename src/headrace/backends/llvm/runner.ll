; The runner, which walks a plan, and the thread pool behind it. It needs only pthreads, sched_yield and
; clock_gettime. `runner.py` adds @relax, @flush_denormals and @restore_float_mode for the processor,
; @current_core and @leave_core for the operating system, and @log_of.
;
; `code` is a list of waves and jumps, ended by a zero. `frame` holds the call's addresses and sizes, by slot.
;   wave:   length in words, slot of "worth sharing", then launches up to that length
;   launch: kernel's address, slot of its task count, number of arguments, slot of each argument
;   jump:   -1, a slot, and the position to go to if that holds zero
;
; Each thread has a queue holding its share of every launch, so that it meets the same data in wave after wave and
; finds it in its own cache. When that is empty it claims from the others. Threads wait for tasks, never for each
; other. A caller that finds the pool taken runs its wave alone, with the same tasks and so the same results.

%Line = type { i64, [15 x i64] }  ; a word with two cache lines to itself
%Pool = type {
  %Line,       ; 0 number of threads
  %Line,       ; 1 finished tasks
  %Line,       ; 2 taken by a caller
  %Line,       ; 3 sleeping workers
  ptr, ptr,    ; 4 wave, 5 frame: stable while any task is unfinished
  i64,         ; 6 failed
  i64,         ; 7 the core that the caller was last on
  i64,         ; 8 how many waves it has been given, as stable as the wave
  [16 x i64],  ; 9 mutex
  [27 x i64],  ; 10 condition
  [0 x %Line]  ; 11 each queue's ticket: its length in the high half, and its next unclaimed task in the low
}

; Where a thread found its last task, so that it passes each launch of a wide wave only once.
%Cursor = type { i64, i64, ptr, i64 }  ; the pool's count of waves, queue, launch, the queue's tasks before that

; While a profile is taken, the frame names a log, which gets a row for each task.
%Log = type {
  i64, i64,  ; 0 rows used, 1 rows that there is room for
  i64,       ; 2 the tasks of a wave that did not fit
  i64,       ; 3 the first row of the present wave
  i64, ptr,  ; 4 which clock, 5 the rows
  i64,       ; 6 how many slots each row has a copy of
  [0 x i64]  ; 7 those slots
}
%Row = type { ptr, i64, i64, i64, i64, [0 x i64] }  ; launch, wave, thread, start, end, copies of slots

declare ptr @pthread_self()
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)

define private i64 @word(ptr %words, i64 %index) nounwind alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %index
  %value = load i64, ptr %place
  ret i64 %value
}

; The value in the frame whose slot stands at `words[index]`.
define private i64 @slot(ptr %words, i64 %index, ptr %frame) nounwind alwaysinline {
  %slot = call i64 @word(ptr %words, i64 %index)
  %value = call i64 @word(ptr %frame, i64 %slot)
  ret i64 %value
}

define private ptr @next_launch(ptr %launch) nounwind alwaysinline {
  %arguments = call i64 @word(ptr %launch, i64 2)
  %length = add i64 %arguments, 3
  %next = getelementptr i64, ptr %launch, i64 %length
  ret ptr %next
}

; Where the share of queue `queue`, of `queues`, starts among the tasks of a launch.
define private i64 @share_start(ptr %launch, ptr %frame, i64 %queue, i64 %queues) nounwind alwaysinline {
  %tasks = call i64 @slot(ptr %launch, i64 1, ptr %frame)
  %scaled = mul i64 %tasks, %queue
  %almost = sub i64 %queues, 1
  %raised = add i64 %scaled, %almost
  %start = udiv i64 %raised, %queues
  ret i64 %start
}

define private i64 @share_length(ptr %launch, ptr %frame, i64 %queue, i64 %queues) nounwind alwaysinline {
  %next = add i64 %queue, 1
  %start = call i64 @share_start(ptr %launch, ptr %frame, i64 %queue, i64 %queues)
  %stop = call i64 @share_start(ptr %launch, ptr %frame, i64 %next, i64 %queues)
  %length = sub i64 %stop, %start
  ret i64 %length
}

define private i64 @queue_length(ptr %wave, ptr %frame, i64 %queue, i64 %queues) nounwind {
entry:
  %length = load i64, ptr %wave
  %end = getelementptr i64, ptr %wave, i64 %length
  %first = getelementptr i64, ptr %wave, i64 2
  br label %add
add:
  %launch = phi ptr [%first, %entry], [%next, %add]
  %before = phi i64 [0, %entry], [%total, %add]
  %tasks = call i64 @share_length(ptr %launch, ptr %frame, i64 %queue, i64 %queues)
  %total = add i64 %before, %tasks
  %next = call ptr @next_launch(ptr %launch)
  %more = icmp ult ptr %next, %end
  br i1 %more, label %add, label %done
done:
  ret i64 %total
}

; Says whether the log has room for the wave's tasks.
define private i1 @begin_logged_wave(ptr %log, ptr %wave, ptr %frame) nounwind noinline {
  %tasks = call i64 @queue_length(ptr %wave, ptr %frame, i64 0, i64 1)
  %used = call i64 @word(ptr %log, i64 0)
  %capacity = call i64 @word(ptr %log, i64 1)
  %needed = add i64 %used, %tasks
  %fits = icmp ule i64 %needed, %capacity
  %wanted = select i1 %fits, i64 0, i64 %tasks
  %wanted_place = getelementptr %Log, ptr %log, i64 0, i32 2
  %wave_place = getelementptr %Log, ptr %log, i64 0, i32 3
  store i64 %wanted, ptr %wanted_place
  store i64 %used, ptr %wave_place
  ret i1 %fits
}

define private i32 @call_logged(ptr %log, ptr %launch, ptr %frame, ptr %arguments, i64 %task, ptr %scratch)
    nounwind noinline {
entry:
  %kernel = load ptr, ptr %launch
  %clock = call i64 @word(ptr %log, i64 4)
  %start = call i64 @nanoseconds(i64 %clock)
  %status = call i32 %kernel(ptr %arguments, i64 %task, ptr %scratch)
  %end = call i64 @nanoseconds(i64 %clock)

  %number = atomicrmw add ptr %log, i64 1 monotonic
  %rows_place = getelementptr %Log, ptr %log, i64 0, i32 5
  %rows = load ptr, ptr %rows_place
  %count = call i64 @word(ptr %log, i64 6)
  %width = add i64 %count, 5
  %offset = mul i64 %number, %width
  %row = getelementptr i64, ptr %rows, i64 %offset
  %wave = call i64 @word(ptr %log, i64 3)
  %self = call ptr @pthread_self()
  %thread = ptrtoint ptr %self to i64
  %with_launch = insertvalue %Row undef, ptr %launch, 0
  %with_wave = insertvalue %Row %with_launch, i64 %wave, 1
  %with_thread = insertvalue %Row %with_wave, i64 %thread, 2
  %with_start = insertvalue %Row %with_thread, i64 %start, 3
  %complete = insertvalue %Row %with_start, i64 %end, 4
  store %Row %complete, ptr %row
  %slots = getelementptr %Log, ptr %log, i64 0, i32 7
  br label %copy
copy:  ; there is always a slot
  %index = phi i64 [0, %entry], [%following, %copy]
  %value = call i64 @slot(ptr %slots, i64 %index, ptr %frame)
  %place = getelementptr %Row, ptr %row, i64 0, i32 5, i64 %index
  store i64 %value, ptr %place
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %copy, label %done
done:
  ret i32 %status
}

define private i32 @call_kernel(ptr %launch, ptr %frame, i64 %task, ptr %scratch) nounwind noinline {
entry:
  %count = call i64 @word(ptr %launch, i64 2)
  %slots = getelementptr i64, ptr %launch, i64 3
  %arguments = alloca i64, i64 %count
  br label %gather
gather:  ; every kernel has an argument
  %index = phi i64 [0, %entry], [%following, %gather]
  %value = call i64 @slot(ptr %slots, i64 %index, ptr %frame)
  %place = getelementptr i64, ptr %arguments, i64 %index
  store i64 %value, ptr %place
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %gather, label %choose
choose:
  %log = call ptr @log_of(ptr %frame)
  %is_logged = icmp ne ptr %log, null
  br i1 %is_logged, label %logged, label %call
logged:
  %logged_status = call i32 @call_logged(ptr %log, ptr %launch, ptr %frame, ptr %arguments, i64 %task, ptr %scratch)
  ret i32 %logged_status
call:
  %kernel = load ptr, ptr %launch
  %status = call i32 %kernel(ptr %arguments, i64 %task, ptr %scratch)
  ret i32 %status
}

define private i32 @run_task(ptr %pool, ptr %cursor, i64 %queue, i64 %number, ptr %scratch) nounwind {
entry:
  %wave_place = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %frame_place = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %count_place = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %queues = load i64, ptr %pool
  %wave = load ptr, ptr %wave_place
  %frame = load ptr, ptr %frame_place
  %count = load i64, ptr %count_place
  %last = load %Cursor, ptr %cursor
  %last_count = extractvalue %Cursor %last, 0
  %last_queue = extractvalue %Cursor %last, 1
  %last_launch = extractvalue %Cursor %last, 2
  %last_before = extractvalue %Cursor %last, 3
  %same_wave = icmp eq i64 %last_count, %count
  %same_queue = icmp eq i64 %last_queue, %queue
  %resumes = and i1 %same_wave, %same_queue
  %top = getelementptr i64, ptr %wave, i64 2
  %first = select i1 %resumes, ptr %last_launch, ptr %top
  %skipped = select i1 %resumes, i64 %last_before, i64 0
  %left = sub i64 %number, %skipped
  br label %find
find:
  %launch = phi ptr [%first, %entry], [%next, %find]
  %within = phi i64 [%left, %entry], [%beyond, %find]
  %tasks = call i64 @share_length(ptr %launch, ptr %frame, i64 %queue, i64 %queues)
  %beyond = sub i64 %within, %tasks
  %next = call ptr @next_launch(ptr %launch)
  %later = icmp sge i64 %beyond, 0
  br i1 %later, label %find, label %found
found:
  %before = sub i64 %number, %within
  %with_count = insertvalue %Cursor undef, i64 %count, 0
  %with_queue = insertvalue %Cursor %with_count, i64 %queue, 1
  %with_launch = insertvalue %Cursor %with_queue, ptr %launch, 2
  %here = insertvalue %Cursor %with_launch, i64 %before, 3
  store %Cursor %here, ptr %cursor
  %start = call i64 @share_start(ptr %launch, ptr %frame, i64 %queue, i64 %queues)
  %task = add i64 %start, %within
  %status = call i32 @call_kernel(ptr %launch, ptr %frame, i64 %task, ptr %scratch)
  ret i32 %status
}

; Says whether a task failed.
define private i1 @run_alone(ptr %wave, ptr %frame, ptr %scratch) nounwind {
entry:
  %length = load i64, ptr %wave
  %end = getelementptr i64, ptr %wave, i64 %length
  %first = getelementptr i64, ptr %wave, i64 2
  br label %look
look:
  %launch = phi ptr [%first, %entry], [%launch, %run], [%next, %advance]
  %task = phi i64 [0, %entry], [%following, %run], [0, %advance]
  %tasks = call i64 @slot(ptr %launch, i64 1, ptr %frame)
  %remains = icmp ult i64 %task, %tasks
  br i1 %remains, label %run, label %advance
run:
  %status = call i32 @call_kernel(ptr %launch, ptr %frame, i64 %task, ptr %scratch)
  %following = add i64 %task, 1
  %passed = icmp eq i32 %status, 0
  br i1 %passed, label %look, label %done
advance:
  %next = call ptr @next_launch(ptr %launch)
  %more = icmp ult ptr %next, %end
  br i1 %more, label %look, label %done
done:
  ret i1 %remains
}

define private i1 @has_unclaimed(i64 %ticket) nounwind alwaysinline {
  %tasks = lshr i64 %ticket, 32
  %next = and i64 %ticket, 4294967295
  %has = icmp ult i64 %next, %tasks
  ret i1 %has
}

; The first queue, counting round from `own`, that has an unclaimed task; or -1.
define private i64 @open_queue(ptr %pool, i64 %own) nounwind {
entry:
  %queues = load i64, ptr %pool
  br label %look
look:
  %queue = phi i64 [%own, %entry], [%next, %advance]
  %place = getelementptr %Pool, ptr %pool, i64 0, i32 11, i64 %queue
  %ticket = load atomic i64, ptr %place seq_cst, align 8
  %open = call i1 @has_unclaimed(i64 %ticket)
  br i1 %open, label %done, label %advance
advance:
  %following = add i64 %queue, 1
  %wraps = icmp eq i64 %following, %queues
  %next = select i1 %wraps, i64 0, i64 %following
  %more = icmp ne i64 %next, %own
  br i1 %more, label %look, label %done
done:
  %found = phi i64 [%queue, %look], [-1, %advance]
  ret i64 %found
}

; Run tasks until none is left to claim. Says whether it saw any.
define private i1 @help(ptr %pool, i64 %own, ptr %scratch) nounwind {
entry:
  %cursor = alloca %Cursor
  store %Cursor zeroinitializer, ptr %cursor
  br label %look
look:
  %helped = phi i1 [false, %entry], [true, %claim], [true, %finish]
  %queue = call i64 @open_queue(ptr %pool, i64 %own)
  %open = icmp sge i64 %queue, 0
  br i1 %open, label %claim, label %done
claim:
  %place = getelementptr %Pool, ptr %pool, i64 0, i32 11, i64 %queue
  %ticket = atomicrmw add ptr %place, i64 1 acquire
  %won = call i1 @has_unclaimed(i64 %ticket)
  br i1 %won, label %run, label %look
run:
  %number = and i64 %ticket, 4294967295
  %status = call i32 @run_task(ptr %pool, ptr %cursor, i64 %queue, i64 %number, ptr %scratch)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %report, label %finish
report:
  %failed_place = getelementptr %Pool, ptr %pool, i64 0, i32 6
  store atomic i64 1, ptr %failed_place monotonic, align 8
  br label %finish
finish:
  %finished = getelementptr %Pool, ptr %pool, i64 0, i32 1
  atomicrmw add ptr %finished, i64 1 release
  br label %look
done:
  ret i1 %helped
}

; Yielding now and then lets another job on the same cores get on.
define private void @spin(i64 %round) nounwind {
entry:
  call void @relax()
  %phase = and i64 %round, 63
  %due = icmp eq i64 %phase, 63
  br i1 %due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

; A scheduler may wake a worker on the caller's own core and leave it there, where it is of no use.
define private void @avoid_caller(ptr %pool) nounwind {
entry:
  %place = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %callers = load atomic i32, ptr %place monotonic, align 4
  %own = call i32 @current_core()
  %shared = icmp eq i32 %own, %callers
  br i1 %shared, label %move, label %done
move:
  call void @leave_core(i32 %own)
  br label %done
done:
  ret void
}

; `start` holds the pool's address and this worker's queue. Its scratch memory follows on the next cache line.
define private ptr @worker(ptr %start) nounwind {
entry:
  %pool = load ptr, ptr %start
  %own = call i64 @word(ptr %start, i64 1)
  %scratch = getelementptr i8, ptr %start, i64 64
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 9
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 10
  call i64 @flush_denormals()
  br label %work
work:
  %round = phi i64 [0, %entry], [0, %look], [%next_round, %idle], [0, %wake]
  %phase = and i64 %round, 1023
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %settle, label %look
settle:
  call void @avoid_caller(ptr %pool)
  br label %look
look:
  %helped = call i1 @help(ptr %pool, i64 %own, ptr %scratch)
  br i1 %helped, label %work, label %idle
idle:  ; for a few hundred microseconds, which bridges the gap between two steps
  call void @spin(i64 %round)
  %next_round = add i64 %round, 1
  %patient = icmp ult i64 %next_round, 8192
  br i1 %patient, label %work, label %retire
retire:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  %queue = call i64 @open_queue(ptr %pool, i64 %own)
  %open = icmp sge i64 %queue, 0
  br i1 %open, label %wake, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %wake
wake:
  atomicrmw sub ptr %sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %work
}

; The caller has taken the pool, and gives it back here. Says whether a task failed.
define private i1 @run_shared(ptr %pool, ptr %wave, ptr %frame, i64 %tasks, ptr %scratch) nounwind {
entry:
  %finished = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %taken = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %wave_place = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %frame_place = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %failed_place = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %core_place = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %core = call i32 @current_core()
  store atomic i32 %core, ptr %core_place monotonic, align 4
  store ptr %wave, ptr %wave_place
  store ptr %frame, ptr %frame_place
  %count_place = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %earlier = load i64, ptr %count_place
  %waves = add i64 %earlier, 1
  store i64 %waves, ptr %count_place
  store atomic i64 0, ptr %failed_place monotonic, align 8
  store atomic i64 0, ptr %finished monotonic, align 8
  %queues = load i64, ptr %pool
  br label %fill
fill:  ; the caller's own queue last, so that no worker turns to it for want of its own
  %after = phi i64 [%queues, %entry], [%queue, %fill]
  %queue = sub i64 %after, 1
  %length = call i64 @queue_length(ptr %wave, ptr %frame, i64 %queue, i64 %queues)
  %ticket = shl i64 %length, 32
  %place = getelementptr %Pool, ptr %pool, i64 0, i32 11, i64 %queue
  store atomic i64 %ticket, ptr %place release, align 8
  %more = icmp ne i64 %queue, 0
  br i1 %more, label %fill, label %announce
announce:
  fence seq_cst
  %asleep = load atomic i64, ptr %sleepers seq_cst, align 8
  %all_awake = icmp eq i64 %asleep, 0
  br i1 %all_awake, label %work, label %rouse
rouse:
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 9
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 10
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  call i32 @sched_yield()  ; a worker that wakes on this core must run to move away
  br label %work
work:
  call i1 @help(ptr %pool, i64 0, ptr %scratch)
  br label %look
look:
  %round = phi i64 [0, %work], [%next_round, %wait]
  %count = load atomic i64, ptr %finished acquire, align 8
  %complete = icmp eq i64 %count, %tasks
  br i1 %complete, label %done, label %wait
wait:
  call void @spin(i64 %round)
  %next_round = add i64 %round, 1
  br label %look
done:
  %status = load atomic i64, ptr %failed_place monotonic, align 8
  store atomic i64 0, ptr %taken release, align 8
  %failed = icmp ne i64 %status, 0
  ret i1 %failed
}

; Says whether a task failed.
define private i1 @run_wave(ptr %pool, ptr %wave, ptr %frame, i1 %worth_sharing, ptr %scratch) nounwind {
entry:
  br i1 %worth_sharing, label %count, label %alone
count:
  %tasks = call i64 @queue_length(ptr %wave, ptr %frame, i64 0, i64 1)
  %several = icmp ugt i64 %tasks, 1
  br i1 %several, label %take, label %alone
take:
  %taken = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %was_taken = atomicrmw xchg ptr %taken, i64 1 acquire
  %free = icmp eq i64 %was_taken, 0
  br i1 %free, label %shared, label %alone
shared:
  %failed = call i1 @run_shared(ptr %pool, ptr %wave, ptr %frame, i64 %tasks, ptr %scratch)
  ret i1 %failed
alone:
  %failed_alone = call i1 @run_alone(ptr %wave, ptr %frame, ptr %scratch)
  ret i1 %failed_alone
}

define private i64 @nanoseconds(i64 %clock) nounwind {
  %time = alloca [2 x ptr]  ; two longs, which are as wide as addresses
  %which = trunc i64 %clock to i32
  call i32 @clock_gettime(i32 %which, ptr %time)
  %longs = load [2 x ptr], ptr %time
  %first = extractvalue [2 x ptr] %longs, 0
  %second = extractvalue [2 x ptr] %longs, 1
  %seconds = ptrtoint ptr %first to i64
  %fraction = ptrtoint ptr %second to i64
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}

; The frame begins with the position in the code, then the addresses of the code, the scratch memory and the pool.
; Returns 0 at the end, 1 if a task failed, or 2 after 100 ms or when the log is full, to be called again.
define i32 @headrace_run(ptr %frame) nounwind {
entry:
  %code_place = getelementptr i64, ptr %frame, i64 1
  %scratch_place = getelementptr i64, ptr %frame, i64 2
  %pool_place = getelementptr i64, ptr %frame, i64 3
  %code = load ptr, ptr %code_place
  %scratch = load ptr, ptr %scratch_place
  %pool = load ptr, ptr %pool_place
  %mode = call i64 @flush_denormals()
  %log = call ptr @log_of(ptr %frame)
  %is_logged = icmp ne ptr %log, null
  %began = call i64 @nanoseconds(i64 0)
  br label %next
next:
  %jumps = phi i64 [0, %entry], [%more_jumps, %jump], [%jumps, %advance], [%jumps_so_far, %check_time]
  %position = load i64, ptr %frame
  %wave = getelementptr i64, ptr %code, i64 %position
  %length = load i64, ptr %wave
  switch i64 %length, label %begin [i64 0, label %leave  i64 -1, label %jump]
jump:
  %unless = call i64 @slot(ptr %wave, i64 1, ptr %frame)
  %taken = icmp eq i64 %unless, 0
  %target = call i64 @word(ptr %wave, i64 2)
  %onward = add i64 %position, 3
  %chosen = select i1 %taken, i64 %target, i64 %onward
  store i64 %chosen, ptr %frame
  %more_jumps = add i64 %jumps, 1
  %phase = and i64 %more_jumps, 255
  %seldom = icmp eq i64 %phase, 0
  br i1 %seldom, label %check_time, label %next
begin:
  br i1 %is_logged, label %make_room, label %run
make_room:
  %fits = call i1 @begin_logged_wave(ptr %log, ptr %wave, ptr %frame)
  br i1 %fits, label %run, label %leave
run:
  %worth = call i64 @slot(ptr %wave, i64 1, ptr %frame)
  %large = icmp ne i64 %worth, 0
  %failed = call i1 @run_wave(ptr %pool, ptr %wave, ptr %frame, i1 %large, ptr %scratch)
  br i1 %failed, label %leave, label %advance
advance:
  %after = add i64 %position, %length
  store i64 %after, ptr %frame
  br i1 %large, label %check_time, label %next
check_time:
  %jumps_so_far = phi i64 [%more_jumps, %jump], [%jumps, %advance]
  %now = call i64 @nanoseconds(i64 0)
  %elapsed = sub i64 %now, %began
  %due = icmp ugt i64 %elapsed, 100000000
  br i1 %due, label %leave, label %next
leave:
  %status = phi i32 [0, %next], [1, %run], [2, %check_time], [2, %make_room]
  call void @restore_float_mode(i64 %mode)
  ret i32 %status
}

; A kernel whose task walks a stretch of the code by itself, so that loops can run side by side. Its arguments are the
; frame, and then the positions at which the stretches begin and end.
define i32 @headrace_walk(ptr %arguments, i64 %task, ptr %scratch) nounwind {
entry:
  %frame = load ptr, ptr %arguments
  %code_place = getelementptr i64, ptr %frame, i64 1
  %code = load ptr, ptr %code_place
  %bounds = getelementptr i64, ptr %arguments, i64 %task
  %start = call i64 @word(ptr %bounds, i64 1)
  %stop = call i64 @word(ptr %bounds, i64 2)
  br label %next
next:
  %position = phi i64 [%start, %entry], [%chosen, %jump], [%after, %run]
  %more = icmp ne i64 %position, %stop
  br i1 %more, label %look, label %done
look:
  %wave = getelementptr i64, ptr %code, i64 %position
  %length = load i64, ptr %wave
  %is_jump = icmp eq i64 %length, -1
  br i1 %is_jump, label %jump, label %run
jump:
  %unless = call i64 @slot(ptr %wave, i64 1, ptr %frame)
  %taken = icmp eq i64 %unless, 0
  %target = call i64 @word(ptr %wave, i64 2)
  %onward = add i64 %position, 3
  %chosen = select i1 %taken, i64 %target, i64 %onward
  br label %next
run:
  %failed = call i1 @run_alone(ptr %wave, ptr %frame, ptr %scratch)
  %after = add i64 %position, %length
  br i1 %failed, label %done, label %next
done:
  %status = phi i32 [0, %next], [1, %run]
  ret i32 %status
}

; `pool` is zeroed memory: a kilobyte, and a %Line for each thread.
define void @headrace_open_pool(ptr %pool, i64 %threads) nounwind {
  store i64 %threads, ptr %pool
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 9
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 10
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

; `memory` is a cache line and then the worker's scratch. If no thread can be made, the others take its share.
define void @headrace_add_worker(ptr %pool, i64 %queue, ptr %memory) nounwind {
  %thread = alloca i64
  %queue_place = getelementptr i64, ptr %memory, i64 1
  store ptr %pool, ptr %memory
  store i64 %queue, ptr %queue_place
  call i32 @pthread_create(ptr %thread, ptr null, ptr @worker, ptr %memory)
  ret void
}
