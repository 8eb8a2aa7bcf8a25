; The functions of an exported library, and the walker of its plans. `library.py` fills in the numbers, and adds the
; tables, the processor's own functions and the four kernels that check a call. Capitals are slots of the frame.
;
; The code is as in `runner.ll`, but its words have 32 bits and a kernel is known by its number.
; A size_t is passed as a pointer is, so it is declared as one, and this text serves both widths.

%Threads = type { i32, ptr, ptr }  ; count, parallel_for, context
%Job = type { ptr, ptr, ptr, i32, i32 }  ; shares, wave, frame, whether a task has failed, the number of shares
%Share = type { i64, i64, [48 x i8] }  ; the next unclaimed task and the end, in a cache line of their own

declare hidden i32 @${name}_kernel(i32, ptr, i64, ptr)
declare void @llvm.memset.p0.i32(ptr, i8, i32, i1)

define private i32 @word(ptr %words, i32 %index) nounwind alwaysinline {
  %place = getelementptr i32, ptr %words, i32 %index
  %value = load i32, ptr %place
  ret i32 %value
}

define private i64 @get(ptr %frame, i32 %slot) nounwind alwaysinline {
  %place = getelementptr i64, ptr %frame, i32 %slot
  %value = load i64, ptr %place
  ret i64 %value
}

define private ptr @get_pointer(ptr %frame, i32 %slot) nounwind alwaysinline {
  %value = call i64 @get(ptr %frame, i32 %slot)
  %pointer = inttoptr i64 %value to ptr
  ret ptr %pointer
}

define private void @set(ptr %frame, i32 %slot, i64 %value) nounwind alwaysinline {
  %place = getelementptr i64, ptr %frame, i32 %slot
  store i64 %value, ptr %place
  ret void
}

define private void @set_pointer(ptr %frame, i32 %slot, ptr %pointer) nounwind alwaysinline {
  %value = ptrtoint ptr %pointer to i64
  call void @set(ptr %frame, i32 %slot, i64 %value)
  ret void
}

; The value in the frame whose slot stands at `words[index]`.
define private i64 @slot(ptr %words, i32 %index, ptr %frame) nounwind alwaysinline {
  %slot = call i32 @word(ptr %words, i32 %index)
  %value = call i64 @get(ptr %frame, i32 %slot)
  ret i64 %value
}

; `slots` is a count, which is never zero, and then that many.
define private void @gather(ptr %arguments, ptr %slots, ptr %frame) nounwind alwaysinline {
entry:
  %count = load i32, ptr %slots
  br label %copy
copy:
  %index = phi i32 [0, %entry], [%following, %copy]
  %following = add i32 %index, 1
  %value = call i64 @slot(ptr %slots, i32 %following, ptr %frame)
  call void @set(ptr %arguments, i32 %index, i64 %value)
  %more = icmp ult i32 %following, %count
  br i1 %more, label %copy, label %done
done:
  ret void
}

; ---- Walking a plan. Each of these says whether a task failed.

define private i1 @run_task(ptr %launch, ptr %frame, i64 %task, ptr %scratch) nounwind noinline {
entry:
  %number = load i32, ptr %launch
  %slots = getelementptr i32, ptr %launch, i32 2
  %count = load i32, ptr %slots
  %arguments = alloca i64, i32 %count, align 8
  call void @gather(ptr %arguments, ptr %slots, ptr %frame)
  %is_walk = icmp eq i32 %number, $walk_number
  br i1 %is_walk, label %stretch, label %kernel
stretch:  ; one of several loops that run side by side
  %bounds = getelementptr i64, ptr %arguments, i64 %task
  %start = call i64 @get(ptr %bounds, i32 1)
  %stop = call i64 @get(ptr %bounds, i32 2)
  %stretch_failed = call i1 @walk(ptr %frame, i64 %start, i64 %stop, ptr %scratch, i64 1)
  ret i1 %stretch_failed
kernel:
  %status = call i32 @${name}_kernel(i32 %number, ptr %arguments, i64 %task, ptr %scratch)
  %failed = icmp ne i32 %status, 0
  ret i1 %failed
}

define private ptr @next_launch(ptr %launch) nounwind alwaysinline {
  %arguments = call i32 @word(ptr %launch, i32 2)
  %length = add i32 %arguments, 3
  %next = getelementptr i32, ptr %launch, i32 %length
  ret ptr %next
}

; The next task of the wave: from the counter, if there is one.
define private i64 @claim(ptr %counter, i64 %last) nounwind alwaysinline {
entry:
  %is_alone = icmp eq ptr %counter, null
  br i1 %is_alone, label %alone, label %shared
alone:
  %following = add i64 %last, 1
  ret i64 %following
shared:
  %claimed = atomicrmw add ptr %counter, i64 1 monotonic, align 8
  ret i64 %claimed
}

define private i1 @run_tasks(ptr %wave, ptr %frame, ptr %scratch, ptr %counter, i64 %stop) nounwind {
entry:
  %length = load i32, ptr %wave
  %end = getelementptr i32, ptr %wave, i32 %length
  %first = getelementptr i32, ptr %wave, i32 2
  %first_ticket = call i64 @claim(ptr %counter, i64 -1)
  br label %look
look:
  %launch = phi ptr [%first, %entry], [%launch, %passed], [%next, %advance]
  %before = phi i64 [0, %entry], [%before, %passed], [%through, %advance]
  %ticket = phi i64 [%first_ticket, %entry], [%next_ticket, %passed], [%ticket, %advance]
  %is_ours = icmp ult i64 %ticket, %stop
  br i1 %is_ours, label %find, label %done
find:
  %tasks = call i64 @slot(ptr %launch, i32 1, ptr %frame)
  %task = sub i64 %ticket, %before
  %is_here = icmp ult i64 %task, %tasks
  br i1 %is_here, label %run, label %advance
run:
  %failed = call i1 @run_task(ptr %launch, ptr %frame, i64 %task, ptr %scratch)
  br i1 %failed, label %done, label %passed
passed:
  %next_ticket = call i64 @claim(ptr %counter, i64 %ticket)
  br label %look
advance:
  %through = add i64 %before, %tasks
  %next = call ptr @next_launch(ptr %launch)
  %more = icmp ult ptr %next, %end
  br i1 %more, label %look, label %done
done:
  %has_failed = phi i1 [false, %look], [true, %run], [false, %advance]
  ret i1 %has_failed
}

; What the caller's parallel_for calls. It begins with its own share, and so meets the same data in each wave.
define private void @help(ptr %job, i32 %index) nounwind {
entry:
  %wave_place = getelementptr %Job, ptr %job, i32 0, i32 1
  %frame_place = getelementptr %Job, ptr %job, i32 0, i32 2
  %count_place = getelementptr %Job, ptr %job, i32 0, i32 4
  %shares = load ptr, ptr %job
  %wave = load ptr, ptr %wave_place
  %frame = load ptr, ptr %frame_place
  %count = load i32, ptr %count_place
  %areas = call ptr @get_pointer(ptr %frame, i32 $SCRATCH)
  %scratch = getelementptr [$scratch_bytes x i8], ptr %areas, i32 %index
  %mode = call i64 @flush_denormals()
  br label %take
take:
  %number = phi i32 [%index, %entry], [%next, %passed]
  %share = getelementptr %Share, ptr %shares, i32 %number
  %stop = call i64 @get(ptr %share, i32 1)
  %failed = call i1 @run_tasks(ptr %wave, ptr %frame, ptr %scratch, ptr %share, i64 %stop)
  br i1 %failed, label %report, label %passed
passed:
  %following = add i32 %number, 1
  %wraps = icmp eq i32 %following, %count
  %next = select i1 %wraps, i32 0, i32 %following
  %more = icmp ne i32 %next, %index
  br i1 %more, label %take, label %done
report:
  %failed_place = getelementptr %Job, ptr %job, i32 0, i32 3
  store atomic i32 1, ptr %failed_place monotonic, align 4
  br label %done
done:
  call void @restore_float_mode(i64 %mode)
  ret void
}

define private i1 @run_wave(ptr %wave, ptr %frame, ptr %scratch, i64 %threads) nounwind noinline {
entry:
  %job = alloca %Job, align 8
  %length = load i32, ptr %wave
  %end = getelementptr i32, ptr %wave, i32 %length
  %first = getelementptr i32, ptr %wave, i32 2
  %worth = call i64 @slot(ptr %wave, i32 1, ptr %frame)
  %is_large = icmp ne i64 %worth, 0
  br i1 %is_large, label %count, label %alone
count:
  %launch = phi ptr [%first, %entry], [%next, %count]
  %before = phi i64 [0, %entry], [%total, %count]
  %tasks = call i64 @slot(ptr %launch, i32 1, ptr %frame)
  %total = add i64 %before, %tasks
  %next = call ptr @next_launch(ptr %launch)
  %more = icmp ult ptr %next, %end
  br i1 %more, label %count, label %choose
choose:
  %has_fewer = icmp ult i64 %total, %threads
  %helpers = select i1 %has_fewer, i64 %total, i64 %threads
  %several = icmp ugt i64 %helpers, 1
  br i1 %several, label %divide, label %alone
divide:
  %narrow = trunc i64 %helpers to i32
  %shares = alloca %Share, i32 %narrow, align 64
  br label %deal
deal:
  %number = phi i64 [0, %divide], [%following, %deal]
  %start = phi i64 [0, %divide], [%stop, %deal]
  %following = add i64 %number, 1
  %scaled = mul i64 %following, %total
  %stop = udiv i64 %scaled, %helpers
  %share = getelementptr %Share, ptr %shares, i64 %number
  call void @set(ptr %share, i32 0, i64 %start)
  call void @set(ptr %share, i32 1, i64 %stop)
  %is_dealt = icmp eq i64 %following, %helpers
  br i1 %is_dealt, label %shared, label %deal
shared:
  %with_shares = insertvalue %Job zeroinitializer, ptr %shares, 0
  %with_wave = insertvalue %Job %with_shares, ptr %wave, 1
  %with_frame = insertvalue %Job %with_wave, ptr %frame, 2
  %whole = insertvalue %Job %with_frame, i32 %narrow, 4
  store %Job %whole, ptr %job
  %parallel_for = call ptr @get_pointer(ptr %frame, i32 $PARALLEL_FOR)
  %context = call ptr @get_pointer(ptr %frame, i32 $CONTEXT)
  call void %parallel_for(ptr %context, i32 %narrow, ptr @help, ptr %job) nounwind
  %failed_place = getelementptr %Job, ptr %job, i32 0, i32 3
  %status = load i32, ptr %failed_place
  %failed = icmp ne i32 %status, 0
  ret i1 %failed
alone:
  %failed_alone = call i1 @run_tasks(ptr %wave, ptr %frame, ptr %scratch, ptr null, i64 -1)
  ret i1 %failed_alone
}

; From `start` until `stop` or the plan's end.
define private i1 @walk(ptr %frame, i64 %start, i64 %stop, ptr %scratch, i64 %threads) nounwind {
entry:
  %offset = call i64 @get(ptr %frame, i32 $START)
  %plan = getelementptr i32, ptr @code, i64 %offset
  %first = getelementptr i32, ptr %plan, i64 %start
  %last = getelementptr i32, ptr %plan, i64 %stop
  br label %next
next:
  %wave = phi ptr [%first, %entry], [%chosen, %jump], [%after, %run]
  %stored_length = load i32, ptr %wave
  %is_last = icmp eq ptr %wave, %last
  %length = select i1 %is_last, i32 0, i32 %stored_length
  switch i32 %length, label %run [i32 0, label %done  i32 -1, label %jump]
jump:
  %unless = call i64 @slot(ptr %wave, i32 1, ptr %frame)
  %is_taken = icmp eq i64 %unless, 0
  %position = call i32 @word(ptr %wave, i32 2)
  %target = getelementptr i32, ptr %plan, i32 %position
  %onward = getelementptr i32, ptr %wave, i32 3
  %chosen = select i1 %is_taken, ptr %target, ptr %onward
  br label %next
run:
  %failed = call i1 @run_wave(ptr %wave, ptr %frame, ptr %scratch, i64 %threads)
  %after = getelementptr i32, ptr %wave, i32 %length
  br i1 %failed, label %done, label %next
done:
  %has_failed = phi i1 [false, %next], [true, %run]
  ret i1 %has_failed
}

; ---- The functions that C calls

@one_thread = private constant %Threads { i32 1, ptr null, ptr null }

define private ptr @unless_null(ptr %given, ptr %stand_in) nounwind alwaysinline {
  %is_null = icmp eq ptr %given, null
  %chosen = select i1 %is_null, ptr %stand_in, ptr %given
  ret ptr %chosen
}

; Makes a frame in `memory`, with the arguments that most calls have.
define private ptr @open(ptr %memory, ptr %answer, ptr %inputs, ptr %given_threads) nounwind {
  call void @llvm.memset.p0.i32(ptr %memory, i8 0, i32 $all_bytes, i1 false)
  %frame = getelementptr i64, ptr %memory, i32 $call_words
  %place = call ptr @unless_null(ptr %given_threads, ptr @one_thread)
  %threads = load %Threads, ptr %place, align 4
  %count = extractvalue %Threads %threads, 0
  %parallel_for = extractvalue %Threads %threads, 1
  %context = extractvalue %Threads %threads, 2
  %wide = sext i32 %count to i64
  call void @set(ptr %frame, i32 $THREADS, i64 %wide)
  call void @set_pointer(ptr %frame, i32 $PARALLEL_FOR, ptr %parallel_for)
  call void @set_pointer(ptr %frame, i32 $CONTEXT, ptr %context)
  call void @set_pointer(ptr %frame, i32 $FRAME, ptr %frame)
  call void @set_pointer(ptr %frame, i32 $ANSWER, ptr %answer)
  call void @set_pointer(ptr %frame, i32 $INPUTS, ptr %inputs)
  ret ptr %frame
}

; Calls one of the four kernels, and says whether it was content.
define private i1 @passes(ptr %kernel, ptr %slots, ptr %frame) nounwind noinline {
  %count = load i32, ptr %slots
  %arguments = alloca i64, i32 %count, align 8
  call void @gather(ptr %arguments, ptr %slots, ptr %frame)
  %status = call i32 %kernel(ptr %arguments, i64 0, ptr null)
  %passed = icmp eq i32 %status, 0
  ret i1 %passed
}

; Gives the caller `answer`, if there is a place for it, and returns the status.
define private i32 @close(ptr %frame, ptr %answer) nounwind {
  %given = call ptr @get_pointer(ptr %frame, i32 $ANSWER)
  %place = call ptr @unless_null(ptr %given, ptr %frame)
  store ptr %answer, ptr %place, align 4
  %status = call i64 @get(ptr %frame, i32 $STATUS)
  %narrow = trunc i64 %status to i32
  ret i32 %narrow
}

define i32 @${name}_load(ptr %model, ptr %weights, ptr %bytes) nounwind {
  %memory = alloca [$all_bytes x i8], align 8
  %frame = call ptr @open(ptr %memory, ptr %model, ptr null, ptr null)
  %is_supported = call i1 @is_supported()
  %flag = zext i1 %is_supported to i64
  call void @set(ptr %frame, i32 $IS_SUPPORTED, i64 %flag)
  call void @set_pointer(ptr %frame, i32 $WEIGHTS, ptr %weights)
  call void @set_pointer(ptr %frame, i32 $BYTES, ptr %bytes)
  %passed = call i1 @passes(ptr @check_weights, ptr @check_weights.slots, ptr %frame)
  %kept = select i1 %passed, ptr %weights, ptr null
  %status = call i32 @close(ptr %frame, ptr %kept)
  ret i32 %status
}

define i32 @${name}_arena_size(ptr %inputs, ptr %threads, ptr %bytes) nounwind {
  %memory = alloca [$all_bytes x i8], align 8
  %frame = call ptr @open(ptr %memory, ptr %bytes, ptr %inputs, ptr %threads)
  %passed = call i1 @passes(ptr @prepare, ptr @prepare.slots, ptr %frame)
  %advised = call ptr @get_pointer(ptr %frame, i32 $ADVISED)
  %answer = select i1 %passed, ptr %advised, ptr null
  %status = call i32 @close(ptr %frame, ptr %answer)
  ret i32 %status
}

define i32 @${name}_run(ptr %model, ptr %inputs, ptr %outputs, ptr %arena, ptr %bytes, ptr %threads) nounwind {
entry:
  %memory = alloca [$all_bytes x i8], align 8
  %frame = call ptr @open(ptr %memory, ptr %bytes, ptr %inputs, ptr %threads)
  %weights_place = call ptr @unless_null(ptr %model, ptr %frame)  ; whose first word is zero
  %bytes_place = call ptr @unless_null(ptr %bytes, ptr %frame)
  %weights = load ptr, ptr %weights_place, align 4
  %size = load ptr, ptr %bytes_place, align 4
  call void @set_pointer(ptr %frame, i32 $WEIGHTS, ptr %weights)
  call void @set_pointer(ptr %frame, i32 $BYTES, ptr %size)
  call void @set_pointer(ptr %frame, i32 $OUTPUTS, ptr %outputs)
  call void @set_pointer(ptr %frame, i32 $ARENA, ptr %arena)
  %is_prepared = call i1 @passes(ptr @prepare, ptr @prepare.slots, ptr %frame)
  br i1 %is_prepared, label %check, label %done
check:
  %is_sound = call i1 @passes(ptr @check_call, ptr @check_call.slots, ptr %frame)
  br i1 %is_sound, label %run, label %done
run:
  %scratch = call ptr @get_pointer(ptr %frame, i32 $SCRATCH)
  %count = call i64 @get(ptr %frame, i32 $THREADS)
  %mode = call i64 @flush_denormals()
  %failed = call i1 @walk(ptr %frame, i64 0, i64 -1, ptr %scratch, i64 %count)
  call void @restore_float_mode(i64 %mode)
  %flag = zext i1 %failed to i64
  call void @set(ptr %frame, i32 $HAS_FAILED, i64 %flag)
  call i1 @passes(ptr @finish, ptr @finish.slots, ptr %frame)
  br label %done
done:
  %answer = call ptr @get_pointer(ptr %frame, i32 $BYTES)
  %status = call i32 @close(ptr %frame, ptr %answer)
  ret i32 %status
}

define ptr @${name}_message(i32 %status) nounwind {
  %is_known = icmp ult i32 %status, $last_message
  %number = select i1 %is_known, i32 %status, i32 $last_message
  %text = getelementptr [$message_bytes x i8], ptr @messages, i32 %number
  ret ptr %text
}
